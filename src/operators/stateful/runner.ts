import { rejectForThrow } from '../../engine/callbacks.js';
import { Pace } from '../../engine/sending/limiter.js';
import type { StoredActor, StoredStep } from '../../engine/state/store.js';
import type { Mark, Stretch, Ticket } from '../../engine/state/stretch.js';
import type { StepState, Timeline } from '../../engine/state/timeline.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import type { TrackedRecord } from '../../engine/tracking/record.js';
import type { TenureEnd } from '../../engine/tracking/tenure.js';
import type { WorkQueue } from '../../engine/upstream.js';
import { copyOf } from '../../records/state-codec.js';
import { TimeSlice } from '../../support/clock.js';
import { hasCode, messageOf, RxhubError } from '../../support/errors.js';
import type { Joint } from '../stage.js';
import { Actors } from './actors.js';
import { Call } from './call.js';
import { type Entry, Line, type Passing } from './line.js';
import { Outlet } from './outlet.js';
import type { Behaviour } from './turn.js';

/** Short, since admission and the other steps share the event loop with it. */
const SLICE_MS = 15;
/** Keys that are encoded between two looks at the clock. */
const CUT_AT_ONCE = 64;
/** Timers that are due together for this many keys are a storm: slow work on more would outlast a drain. */
const STORM_KEYS = 256;
/** So are timers that are this long overdue, if each may set itself again any number of times. */
const STORM_OVERDUE_MS = 60_000;
/** A tick works off at most this many timers of a storm, so that what a cut holds stays small. */
const STORM_AT_ONCE = 20_000;

/** One subscription to the operator, as its runners see it. */
export interface Step<T, S> {
  readonly behaviour: Behaviour<T, S>;
  readonly definition: StoredStep;
  readonly joint: Joint<Delivery<unknown>>;
  countLate(): void;
  /** Nothing waits any more. */
  rested(): void;
}

/**
 * Runs one stateful step on one timeline. Records, timers and cuts take effect strictly in the order of the log, so a
 * cut needs no barrier. Lanes would not do: they settle a record as soon as its work ends, and keep no order across keys.
 */
export class Runner<T, S> implements StepState, WorkQueue {
  isClosed: boolean = false;
  /** When the line last moved, while anything waits in it. */
  busySince: number | undefined;
  readonly #line: Line<T, S>;
  readonly #actors: Actors<T, S>;
  readonly #outlet: Outlet<T, S>;
  readonly #slice: TimeSlice;
  readonly #pace: Pace = new Pace();
  #storedVersion: number;
  #firedForMark: number = 0;
  #encodingMs: number = 0;
  #isWorking: boolean = false;
  #isOutOfTime: boolean = false;

  constructor(
    private readonly step: Step<T, S>,
    readonly timeline: Timeline,
    private readonly level: number,
  ) {
    const { behaviour, joint } = step;
    this.#storedVersion = behaviour.version;
    this.#line = new Line(joint.name, level, timeline.delaysMs[level] as number, behaviour.kind === 'timeWindow');
    this.#actors = new Actors(behaviour, joint.name, timeline, this.#line, { ended: this.#work, fail: this.#fail });
    this.#outlet = new Outlet(behaviour, timeline, level, joint, () => step.countLate());
    this.#slice = new TimeSlice(timeline.run.clock, () => this.#isOutOfTime && this.#goOn(), SLICE_MS);
  }

  get size(): StepState['size'] {
    const { keys, bytes, timerCount } = this.#actors.table;
    return { keys, bytes, timers: timerCount };
  }

  get nextDue(): number {
    return this.#actors.table.nextDue;
  }

  get hasChanges(): boolean {
    return this.#actors.table.hasChanges;
  }

  get isIdle(): boolean {
    return this.#line.isIdle;
  }

  get hasWork(): boolean {
    return this.#line.entries.length > 0 && !this.isClosed;
  }

  restore({ version, clock = -Infinity, closedThrough = -Infinity }: StoredStep): void {
    this.#storedVersion = version;
    this.#line.time = clock;
    this.#actors.clock = clock;
    this.#actors.closedThrough = closedThrough;
  }

  load(stored: StoredActor): void {
    try {
      this.#actors.load(stored, this.#storedVersion);
    } catch (error) {
      throw this.#named(error);
    }
  }

  get(key: string): unknown {
    const { behaviour } = this.step;
    const state = this.#actors.table.peek(key) as S | undefined;
    return copyOf(state !== undefined && behaviour.view ? behaviour.view(state) : state);
  }

  hasStormBy(time: number): boolean {
    const { table, doTimersRecur = true } = this.#actors;
    if (table.nextDue > time) return false;
    if (doTimersRecur && time - table.nextDue >= STORM_OVERDUE_MS) return true;
    return table.keys >= STORM_KEYS && table.countDueBy(time, STORM_KEYS) === STORM_KEYS;
  }

  weigh(mostBytes: number, textBytes: number): number {
    try {
      return this.#actors.weigh(mostBytes, textBytes);
    } catch {
      // A getter of the user's threw. The cut will meet that too, and can say so.
      return Infinity;
    }
  }

  expect(stretch: Stretch): void {
    this.#line.expect(stretch);
  }

  advance(): void {
    this.#line.advance();
    this.#work();
  }

  end(how: TenureEnd): void {
    if (how === 'lost') this.close();
  }

  receive(record: TrackedRecord<T>, ticket: Ticket): void {
    const line = this.#line;
    const key = this.#keyOf(record);
    const { stretch } = ticket.gate;
    line.arrived(record, ticket);
    const isNext = line.entries.length === 0 && this.nextDue > line.reach && !this.#isWorking;
    if (isNext && key === undefined) this.#outlet.pass(record, stretch);
    else if (isNext && this.#actors.takeRecordsAtOnce) this.#takeAtOnce(record, key as string, stretch);
    else this.#join(line.entryFor(record, key, stretch), record);
    this.#work();
  }

  /** The step's input has completed. */
  finish(): void {
    if (!this.timeline.settings.cuts) this.#line.end();
    this.#work();
  }

  /** Synchronous actors are worked off before more is admitted. Async ones get half the usual, since no drain gives any back. */
  fullness(): number {
    const { areAsync, concurrency, waitingCount } = this.#actors;
    const { length } = this.#line.entries;
    // What is admitted while the processor is the limit only waits, and grows old on the heap.
    if (!areAsync || this.#isOutOfTime) return length;
    const allowance = Math.max(1, this.#pace.allowance / 2);
    // One key's calls wait for each other, however many slots are free.
    return Math.floor(Math.max(length / Math.max(concurrency, allowance), waitingCount / allowance));
  }

  purge(isGone: (record: TrackedRecord<T>) => boolean): void {
    const gone = this.#line.entries.remove(({ record }) => record !== undefined && isGone(record));
    for (const { record } of gone) record?.abandon();
  }

  close(): void {
    this.isClosed = true;
    this.busySince = undefined;
    this.#slice.close();
    this.#actors.close();
  }

  /** Most records end here, with no call and no queue. Any that a callback gives the source meanwhile wait their turn. */
  #takeAtOnce(record: TrackedRecord<T>, key: string, stretch: Stretch): void {
    const { entries } = this.#line;
    this.#isWorking = true;
    try {
      const outcome = this.#actors.callAtOnce(record, key, stretch);
      if (outcome instanceof Call) {
        for (const entry of [outcome, ...entries.remove(() => true)]) entries.push(entry);
        record.tenure.feeds(this);
      } else this.#outlet.settle(record, outcome, stretch);
    } catch (error) {
      throw this.#named(error);
    } finally {
      this.#isWorking = false;
    }
  }

  #join(entry: Entry<T, S>, record: TrackedRecord<T>): void {
    this.#line.entries.push(entry);
    record.wait(this);
    if (entry instanceof Call) this.#actors.post(entry);
  }

  #keyOf(record: TrackedRecord<T>): string | undefined {
    try {
      return this.step.behaviour.keyOf(record);
    } catch (error) {
      rejectForThrow(record, error);
      return undefined;
    }
  }

  /** State is encoded or copied at many moments, and none of them knows the step. */
  #named(cause: unknown): unknown {
    if (!hasCode(cause, 'unencodable')) return cause;
    const problem = `The state of ${this.step.joint.name} cannot be kept. ${messageOf(cause)}`;
    return new RxhubError('state-unencodable', problem, { cause });
  }

  readonly #fail = (error: unknown): void => {
    this.close();
    this.step.joint.fail(error);
  };

  readonly #work = (): void => {
    if (this.#isWorking || !this.hasWork) return;
    this.#isWorking = true;
    this.busySince ??= this.timeline.run.clock.now();
    try {
      let hasTime = this.#hasTime();
      let steps = 0;
      for (; hasTime && this.#takeStep(); steps++) hasTime = this.#hasTime();
      if (steps > 0 && !this.#actors.areAsync) this.#moved(false);
      while (hasTime && this.hasWork && this.#actors.runAhead()) hasTime = this.#hasTime();
    } catch (error) {
      this.#fail(this.#named(error));
    }
    this.#isWorking = false;
    this.#outlet.seal();
    if (this.hasWork) return;
    this.busySince = undefined;
    // A mark fills the line as a record does, but frees no bytes as it leaves.
    this.timeline.run.budget.wake();
    this.timeline.settings.wake();
    this.step.rested();
  };

  #goOn(): void {
    this.#isOutOfTime = false;
    this.#work();
    this.timeline.run.budget.wake();
  }

  #hasTime(): boolean {
    this.#isOutOfTime = this.hasWork && !this.#slice.hasTimeLeft() && !this.#isPressed;
    return this.hasWork && !this.#isOutOfTime;
  }

  /** A hot input may overflow the budget before the event loop has another turn. */
  get #isPressed(): boolean {
    const { settings, run } = this.timeline;
    return settings.isHot === true && run.budget.usedBytes > run.budget.limitBytes / 4;
  }

  /** Does the next thing in the log's order. False if that has to wait. */
  #takeStep(): boolean {
    const { table } = this.#actors;
    const entry = this.#line.entries.first as Entry<T, S>;
    const mark = entry instanceof Call ? undefined : entry.mark;
    if (table.nextDue <= entry.reach && !(mark && this.#leavesTimers(mark))) {
      const hasRoom = this.#outlet.hasRoomForTimers(this.#work);
      if (!hasRoom || !this.#carryOut(this.#actors.nextTimerCall(entry.stretch))) return false;
      if (mark) this.#firedForMark++;
    } else if (mark?.kind === 'cut' && table.hasChanges) this.#cutSome(mark);
    else if (this.#carryOut(entry)) this.#line.entries.shift();
    else return false;
    if (this.#actors.areAsync) this.#moved(entry.record?.isSettled === true);
    return true;
  }

  #moved(isCallDone: boolean): void {
    const now = this.timeline.run.clock.now();
    if (isCallDone) this.#pace.note(1, now - (this.busySince ?? now));
    if (!this.isClosed) this.busySince = now;
  }

  /** In a storm no cut waits for timers, so that commits and drains go on however slow those are. */
  #leavesTimers({ isPartial, kind }: Mark): boolean {
    const isCutWaiting = kind === 'cut' || this.#line.entries.length > 1;
    if (!isPartial || !(isCutWaiting || this.#firedForMark >= STORM_AT_ONCE)) return false;
    // The few that are due with the last one still fire, so that the step's clock says which have.
    const { table, clock } = this.#actors;
    return table.nextDue > clock || table.countDueBy(clock, STORM_KEYS) === STORM_KEYS;
  }

  #cutSome({ cut }: Mark): void {
    const { clock } = this.timeline.run;
    const startedAt = clock.now();
    for (let n = 0; n < CUT_AT_ONCE; n++) this.#actors.table.cutOne(cut);
    this.#encodingMs += clock.now() - startedAt;
  }

  #carryOut(entry: Entry<T, S>): boolean {
    if (!(entry instanceof Call)) this.#pass(entry);
    else if (this.#actors.carryOut(entry)) this.#outlet.give(entry);
    else return false;
    return true;
  }

  #pass({ record, stretch, mark }: Passing<T>): void {
    if (record) this.#outlet.pass(record, stretch);
    if (!mark) return;
    const { clock, closedThrough } = this.#actors;
    this.#firedForMark = 0;
    this.timeline.encoded(this.#encodingMs);
    this.#encodingMs = 0;
    // The steps below must not pass the timers that are left for later.
    if (mark.isPartial) mark.time = Math.min(mark.time, this.nextDue + this.#line.delayMs - 1);
    mark.cut?.steps.push({ ...this.step.definition, clock: finite(clock), closedThrough: finite(closedThrough) });
    if (mark.kind === 'cut') this.timeline.limit.check();
    stretch.gateAt(this.level + 1).release();
  }
}

function finite(time: number): number | undefined {
  return Number.isFinite(time) ? time : undefined;
}
