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
import { messageOf, RxhubError } from '../../support/errors.js';
import type { Joint } from '../stage.js';
import { Actors } from './actors.js';
import { Call } from './call.js';
import { type Entry, Line, type Passing } from './line.js';
import { Outlet } from './outlet.js';
import type { Behaviour } from './turn.js';

/** Short, since admission and the other steps share the event loop with it. */
const SLICE_MS = 15;
/** Keys that are encoded between two looks at the clock. */
const ENCODED_AT_ONCE = 64;

/** One subscription to the operator, as its runners see it. */
export interface Step<T, S> {
  readonly behaviour: Behaviour<T, S>;
  readonly definition: StoredStep;
  readonly joint: Joint<Delivery<unknown>>;
  countLate(): void;
  /** Nothing waits any more. */
  rested(): void;
}

/** Runs one stateful step on one timeline. Records, timers and cuts take effect strictly in the order of the log. */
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
  #isWorking: boolean = false;
  #isOutOfTime: boolean = false;

  constructor(
    private readonly step: Step<T, S>,
    readonly timeline: Timeline,
    private readonly level: number,
  ) {
    const { behaviour, joint } = step;
    this.#storedVersion = behaviour.version;
    this.#line = new Line(joint.name, level, timeline.delaysMs[level] as number);
    this.#actors = new Actors(behaviour, joint.name, timeline, this.#line, { ended: this.#work, fail: this.#fail });
    this.#outlet = new Outlet(behaviour.name, timeline, level, joint, () => step.countLate());
    this.#slice = new TimeSlice(timeline.run.clock, () => this.#isOutOfTime && this.#work(), SLICE_MS);
  }

  get size(): StepState['size'] {
    const { keys, bytes, timers } = this.#actors.table;
    return { keys, bytes, timers: timers.items.length };
  }

  get nextDue(): number {
    return this.#actors.table.timers.first?.dueAt ?? Infinity;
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
    this.#actors.load(stored, this.#storedVersion);
  }

  get(key: string): unknown {
    const { behaviour } = this.step;
    const state = copyOf(this.#actors.stateOf(key));
    return state !== undefined && behaviour.view ? behaviour.view(state) : state;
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
    const { entries } = this.#line;
    const entry = this.#line.entryFor(record, this.#keyOf(record), ticket);
    // Most records end here, with no queue.
    const isNext = entries.length === 0 && this.nextDue > entry.reach && !this.#isWorking && !this.#actors.areAsync;
    if (isNext && this.#carryOut(entry)) return;
    entries.push(entry);
    if (entry instanceof Call && entry.status === 'running') record.tenure.feeds(this);
    else {
      record.wait(this);
      if (entry instanceof Call) this.#actors.post(entry);
    }
    this.#work();
  }

  /** The step's input has completed. */
  finish(): void {
    if (!this.timeline.settings.cuts) this.#line.end();
    this.#work();
  }

  /** Synchronous actors are worked off before more is admitted. Async ones get half the usual, since no drain gives any back. */
  fullness(): number {
    const { areAsync, concurrency } = this.#actors;
    return Math.floor(this.#line.entries.length / (areAsync ? Math.max(concurrency, this.#pace.allowance / 2) : 1));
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

  #keyOf(record: TrackedRecord<T>): string | undefined {
    try {
      return this.step.behaviour.keyOf(record);
    } catch (error) {
      rejectForThrow(record, error);
      return undefined;
    }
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
      while (this.#hasTime() && this.#takeStep());
      while (this.#hasTime() && this.#actors.runAhead());
    } catch (error) {
      this.#fail(error);
    }
    this.#isWorking = false;
    this.#outlet.seal();
    if (this.hasWork) return;
    this.busySince = undefined;
    this.timeline.settings.wake();
    this.step.rested();
  };

  #hasTime(): boolean {
    this.#isOutOfTime = this.hasWork && !this.#slice.hasTimeLeft();
    return this.hasWork && !this.#isOutOfTime;
  }

  /** Does the next thing in the log's order. False if that has to wait. */
  #takeStep(): boolean {
    const { table } = this.#actors;
    const entry = this.#line.entries.first as Entry<T, S>;
    const mark = entry instanceof Call ? undefined : entry.mark;
    const timer = table.timers.first;
    if (timer && timer.dueAt <= entry.reach) {
      const hasRoom = this.#outlet.hasRoomForTimers(this.#work);
      if (!hasRoom || !this.#carryOut(this.#actors.callFor(timer, entry.stretch))) return false;
    } else if (mark?.kind === 'cut' && table.hasChanges) this.#encode(mark);
    else if (this.#carryOut(entry)) this.#line.entries.shift();
    else return false;
    const now = this.timeline.run.clock.now();
    if (this.#actors.areAsync && entry.record?.isSettled) this.#pace.note(1, now - (this.busySince ?? now));
    if (!this.isClosed) this.busySince = now;
    return true;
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
    mark.cut?.steps.push({ ...this.step.definition, clock: finite(clock), closedThrough: finite(closedThrough) });
    if (mark.kind === 'cut') this.timeline.limit.check();
    stretch.gateAt(this.level + 1).release();
  }

  #encode({ cut }: Mark): void {
    try {
      this.#actors.table.encodeSome(ENCODED_AT_ONCE, cut);
    } catch (cause) {
      const problem = `The state of ${this.step.joint.name} cannot be kept. ${messageOf(cause)}`;
      throw new RxhubError('state-unencodable', problem, { cause });
    }
  }
}

function finite(time: number): number | undefined {
  return Number.isFinite(time) ? time : undefined;
}
