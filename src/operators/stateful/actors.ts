import { setMaxListeners } from 'node:events';
import { describeThrow, rejectForThrow } from '../../engine/callbacks.js';
import { aborted, DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT_MS } from '../../engine/sending/lanes.js';
import { Pace } from '../../engine/sending/limiter.js';
import type { StoredActor, StoredStep } from '../../engine/state/store.js';
import type { Gate, Mark, Stretch, Ticket } from '../../engine/state/stretch.js';
import type { StepState, Timeline } from '../../engine/state/timeline.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import type { TrackedRecord } from '../../engine/tracking/record.js';
import type { TenureEnd } from '../../engine/tracking/tenure.js';
import type { Upstream, WorkQueue } from '../../engine/upstream.js';
import { copyOf } from '../../records/state-codec.js';
import { TimeSlice } from '../../support/clock.js';
import { messageOf, RxhubError } from '../../support/errors.js';
import { Queue } from '../../support/queue.js';
import type { Joint } from '../stage.js';
import { Call, type Caller } from './call.js';
import { Mailboxes } from './mailboxes.js';
import { Outlet } from './outlet.js';
import { type ActorTimer, Table } from './table.js';
import type { Behaviour } from './turn.js';

/** Short, since admission and the other steps share the event loop with it. */
const SLICE_MS = 15;
/** Keys that are encoded between two looks at the clock. */
const ENCODED_AT_ONCE = 64;

/** One subscription to the operator, as its actors see it. */
export interface Host<T, S> {
  readonly behaviour: Behaviour<T, S>;
  readonly definition: StoredStep;
  readonly joint: Joint<Delivery<unknown>>;
  countLate(): void;
  /** Nothing waits any more. */
  rested(): void;
}

/** What waits in the line besides calls: a record that is no actor's message, or a stretch's mark. */
interface Passing<T> {
  readonly reach: number;
  readonly stretch: Stretch;
  readonly record: TrackedRecord<T> | undefined;
  readonly mark: Mark | undefined;
}

type Entry<T, S> = Call<T, S> | Passing<T>;

/**
 * One step's actors, on one timeline. Records, timers and marks take effect strictly in the order of the log: before
 * each entry of the line, the timers that are due by its `reach`.
 */
export class Actors<T, S> implements StepState, Caller<T, S>, WorkQueue {
  readonly behaviour: Behaviour<T, S>;
  readonly label: string;
  readonly run: Upstream;
  readonly limit: Caller<T, S>['limit'];
  readonly hasClock: boolean;
  closedThrough: number = Number.NEGATIVE_INFINITY;
  /** When the line last moved, while anything waits in it. */
  busySince: number | undefined;
  readonly #table: Table;
  readonly #outlet: Outlet<T, S>;
  readonly #line: Queue<Entry<T, S>> = new Queue();
  /** Stretches whose marks have not joined the line. The last is still open. */
  readonly #coming: Queue<Stretch> = new Queue();
  readonly #slice: TimeSlice;
  readonly #pace: Pace = new Pace();
  readonly #closing: AbortController = new AbortController();
  readonly #concurrency: number;
  /** Made once a call has proved to be async. */
  #mailboxes: Mailboxes<T, S> | undefined;
  /** Whether each callback has been seen to return at once, and so may work on the state itself. */
  readonly #isSync: Record<'record' | 'timer', boolean> = { record: false, timer: false };
  #running: number = 0;
  /** The time of the latest message that took effect, of the latest record, and the reach of the line's last entry. */
  #clock: number = Number.NEGATIVE_INFINITY;
  #latest: number = Number.NEGATIVE_INFINITY;
  #reach: number = Number.NEGATIVE_INFINITY;
  #isEnding: boolean = false;
  #lastPlace: number = 0;
  #lastIndex: number = 0;
  #storedVersion: number;
  #isWorking: boolean = false;
  #isOutOfTime: boolean = false;

  constructor(
    private readonly host: Host<T, S>,
    readonly timeline: Timeline,
    private readonly level: number,
  ) {
    const { behaviour, joint } = host;
    const { timeoutMs = DEFAULT_TIMEOUT_MS, concurrency = DEFAULT_CONCURRENCY } = behaviour.options ?? {};
    const { signal } = this.#closing;
    setMaxListeners(0, signal);
    this.behaviour = behaviour;
    this.label = joint.name;
    this.run = timeline.run;
    this.limit = { ms: timeoutMs, clock: this.run.clock, signal };
    this.hasClock = timeline.settings.hasClock;
    this.#concurrency = concurrency;
    this.#storedVersion = behaviour.version;
    this.#table = new Table(behaviour.name);
    this.#outlet = new Outlet(behaviour.name, timeline, joint, () => host.countLate());
    this.#slice = new TimeSlice(this.run.clock, () => this.#isOutOfTime && this.#work(), SLICE_MS);
    if (behaviour.options) this.#mailboxes = new Mailboxes(this.#table);
  }

  get keys(): number {
    return this.#table.keys;
  }

  get bytes(): number {
    return this.#table.bytes;
  }

  get timers(): number {
    return this.#table.timers.items.length;
  }

  get nextDue(): number {
    return this.#table.timers.first?.dueAt ?? Number.POSITIVE_INFINITY;
  }

  get lagMs(): number {
    return this.behaviour.lagMs;
  }

  get isIdle(): boolean {
    return this.#line.length === 0 && this.#coming.length === 1;
  }

  get hasWork(): boolean {
    return this.#line.length > 0 && !this.isClosed;
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  restore({ version, clock, closedThrough }: StoredStep): void {
    this.#storedVersion = version;
    this.#clock = clock ?? this.#clock;
    this.#latest = this.#clock;
    this.closedThrough = closedThrough ?? this.closedThrough;
  }

  load(stored: StoredActor): void {
    const { migrate, version } = this.behaviour;
    const actor = this.#table.load(stored);
    if (!migrate || this.#storedVersion === version) return;
    const state = this.#table.stateOf(actor);
    try {
      this.#table.put(actor.key, actor, migrate(state, this.#storedVersion));
    } catch (cause) {
      const thrown = describeThrow(cause, [{ value: state, key: actor.key }]);
      const cure = 'The stored state is as it was.';
      throw new RxhubError('callback-failed', `migrate of ${this.label} failed. ${thrown}`, { cure, cause });
    }
  }

  get(key: string): unknown {
    const state = copyOf(this.#stateOf(key));
    return state !== undefined && this.behaviour.view ? this.behaviour.view(state) : state;
  }

  expect(stretch: Stretch): void {
    this.#coming.push(stretch);
  }

  advance(): void {
    if (!this.#coming.first?.isClearThrough(this.level)) return;
    while (this.#coming.first?.isClearThrough(this.level)) this.#takeMark();
    this.#work();
  }

  end(how: TenureEnd): void {
    if (how === 'lost') this.close();
  }

  receive(record: TrackedRecord<T>, ticket: Ticket): void {
    this.#requireOrder(record, ticket);
    const { stretch } = ticket.gate;
    while (this.#coming.first !== stretch) this.#takeMark();
    const key = this.#keyOf(record);
    this.#latest = Math.max(this.#latest, ticket.time);
    const reach = this.#reachFor(this.#latest);
    const entry =
      key === undefined
        ? { reach, stretch, record, mark: undefined }
        : new Call<T, S>(key, this.#latest, reach, record, undefined, false);
    // Most records end here, with no queue.
    const isNext = this.#line.length === 0 && !this.#isWorking && this.nextDue > reach && !this.#mailboxes;
    if (isNext && this.#carryOut(entry)) return;
    if (!record.isSettled) this.#join(entry);
    this.#work();
  }

  /** The step's input has completed, perhaps before its source has. */
  finish(): void {
    if (this.timeline.settings.cuts || this.#isEnding) return;
    this.#isEnding = true;
    this.#join({
      reach: Number.POSITIVE_INFINITY,
      stretch: this.#coming.first as Stretch,
      record: undefined,
      mark: undefined,
    });
    this.#work();
  }

  /** Synchronous actors are worked off before more is admitted. What async ones take in cannot be given back at a drain. */
  fullness(): number {
    const allowance = this.#mailboxes ? Math.max(this.#concurrency, this.#pace.allowance / 2) : 1;
    return Math.floor(this.#line.length / allowance);
  }

  purge(isGone: (record: TrackedRecord<T>) => boolean): void {
    for (const { record } of this.#line.remove(({ record }) => record !== undefined && isGone(record)))
      record?.abandon();
  }

  close(): void {
    this.busySince = undefined;
    this.#slice.close();
    this.#closing.abort(aborted());
  }

  describe(call: Call<T, S>): Pick<Delivery<unknown>, 'value' | 'key' | 'origin'> {
    const { record, key, before } = call;
    const origin = record?.origin ?? { ...this.#outlet.eventFor(call), index: 0, id: '' };
    return { value: [record?.value, before], key, origin };
  }

  ended(call: Call<T, S>): void {
    this.#running--;
    this.#mailboxes?.ended(call);
    this.#work();
  }

  fail(error: unknown): void {
    this.close();
    this.host.joint.fail(error);
  }

  #requireOrder({ index }: TrackedRecord<T>, { place }: Ticket): void {
    if (place < this.#lastPlace || (place === this.#lastPlace && index < this.#lastIndex)) {
      const cure = 'A stock operator such as mergeMap() has changed it: use flatMapValue(), which keeps it.';
      throw new RxhubError('out-of-order', `Records came to ${this.label} out of the order of the log.`, { cure });
    }
    this.#lastPlace = place;
    this.#lastIndex = index;
  }

  #keyOf(record: TrackedRecord<T>): string | undefined {
    try {
      return this.behaviour.keyOf(record);
    } catch (error) {
      rejectForThrow(record, error);
      return undefined;
    }
  }

  #stateOf(key: string): S | undefined {
    return this.#table.stateOf(this.#table.find(key)) as S | undefined;
  }

  /** It starts afresh with each line, so that a tick from a clock that was fast is forgotten. */
  #reachFor(time: number): number {
    this.#reach = this.#line.length === 0 ? time : Math.max(this.#reach, time);
    return this.#reach;
  }

  #takeMark(): void {
    const stretch = this.#coming.shift() as Stretch;
    const mark = stretch.mark as Mark;
    const reach = this.#reachFor(Math.max(mark.time, this.#latest));
    this.#isEnding ||= mark.kind === 'end';
    this.#join({ reach: mark.kind === 'end' ? Number.POSITIVE_INFINITY : reach, stretch, record: undefined, mark });
  }

  #join(entry: Entry<T, S>): void {
    this.busySince ??= this.run.clock.now();
    this.#line.push(entry);
    if (entry instanceof Call && entry.status !== 'waiting') return void entry.record?.tenure.feeds(this);
    if (entry instanceof Call) this.#mailboxes?.post(entry);
    entry.record?.wait(this);
  }

  readonly #work = (): void => {
    if (this.#isWorking || !this.hasWork) return;
    this.#isWorking = true;
    try {
      while (this.#hasTime() && this.#takeStep());
      while (
        this.#mailboxes &&
        this.#running < this.#concurrency &&
        this.#hasTime() &&
        this.#runAhead(this.#mailboxes)
      );
    } catch (error) {
      this.fail(error);
    }
    this.#isWorking = false;
    this.#outlet.seal();
    if (this.hasWork) return;
    this.busySince = undefined;
    this.timeline.settings.wake();
    this.host.rested();
  };

  #hasTime(): boolean {
    if (!this.hasWork) return false;
    this.#isOutOfTime = !this.#slice.hasTimeLeft();
    return !this.#isOutOfTime;
  }

  /** Does the next thing in the log's order. False if that has to wait. */
  #takeStep(): boolean {
    const entry = this.#line.first as Entry<T, S>;
    const timer = this.#table.timers.first;
    if (timer && timer.dueAt <= entry.reach) {
      if (!this.#outlet.hasRoomForTimers(this.#work)) return false;
      if (!this.#deliver(this.#mailboxes?.callFor(timer) ?? this.#callFor(timer), this.#gateBelow(entry))) return false;
    } else if (!(entry instanceof Call) && entry.mark?.kind === 'cut' && this.#table.hasChanges)
      this.#encode(entry.mark);
    else if (this.#carryOut(entry)) this.#line.shift();
    else return false;
    const now = this.run.clock.now();
    if (this.#mailboxes && entry.record?.isSettled) this.#pace.note(1, now - (this.busySince ?? now));
    this.busySince = now;
    return true;
  }

  #carryOut(entry: Entry<T, S>): boolean {
    const gate = this.#gateBelow(entry);
    if (entry instanceof Call) return this.#deliver(entry, gate);
    const { record, mark } = entry;
    record?.resume();
    if (record) this.#outlet.pass(record, gate);
    if (!mark) return true;
    mark.time -= this.lagMs;
    mark.cut?.steps.push({
      ...this.host.definition,
      clock: finite(this.#clock),
      closedThrough: finite(this.closedThrough),
    });
    if (mark.kind === 'cut') this.timeline.limit.check();
    gate.release();
    return true;
  }

  #gateBelow(entry: Entry<T, S>): Gate {
    const stretch = entry.record?.ticket?.gate.stretch ?? (entry as Passing<T>).stretch;
    return stretch.gateAt(this.level + 1);
  }

  #encode({ cut }: Mark): void {
    try {
      this.#table.encodeSome(ENCODED_AT_ONCE, cut);
    } catch (cause) {
      throw new RxhubError('state-unencodable', `The state of ${this.label} cannot be kept. ${messageOf(cause)}`, {
        cause,
      });
    }
  }

  #callFor(timer: ActorTimer): Call<T, S> {
    const { actor, dueAt } = timer;
    return new Call<T, S>(actor.key, dueAt, dueAt, undefined, timer, dueAt > this.#reach);
  }

  /** Has the call take effect, if it has ended or ends at once. */
  #deliver(call: Call<T, S>, gate: Gate): boolean {
    const table = this.#table;
    const { key, timer } = call;
    let actor = timer?.actor ?? table.find(key);
    if (call.status === 'waiting' && this.#running < this.#concurrency) this.#start(call, table.stateOf(actor) as S);
    if (call.status !== 'done') return false;
    const { state, timers, isStopped, outputs, outputTime } = call.turn;
    this.#clock = Math.max(this.#clock, call.time);
    if (timer) {
      table.setTimer(timer.actor, timer.name, undefined);
      if (outputs) this.closedThrough = Math.max(this.closedThrough, outputTime);
      this.timeline.changed();
    }
    if (isStopped || (state === undefined && !timers && !actor?.timers)) actor && table.stop(actor);
    else {
      actor = table.put(key, actor, state);
      for (const [name, dueAt] of timers ?? []) table.setTimer(actor, name, dueAt);
    }
    this.#mailboxes?.tookEffect(call);
    this.#outlet.give(call, gate);
    return true;
  }

  #start(call: Call<T, S>, state: S | undefined): void {
    const kind = call.timer ? 'timer' : 'record';
    const inPlace = this.#isSync[kind] && !this.#mailboxes;
    call.time = Math.max(call.time, this.#clock);
    call.record?.resume();
    call.start(this, state, inPlace);
    if (call.status === 'done') this.#isSync[kind] = true;
    else {
      const actor = this.#table.find(call.key);
      this.#running++;
      if (inPlace && actor) this.#table.put(call.key, actor, call.before);
      this.#mailboxes ??= this.#openMailboxes();
    }
    this.#mailboxes?.begun(call);
  }

  #openMailboxes(): Mailboxes<T, S> {
    const mailboxes = new Mailboxes<T, S>(this.#table);
    for (const entry of this.#line) if (entry instanceof Call) mailboxes.post(entry);
    return mailboxes;
  }

  /** Begins one call before its turn. False if none can. */
  #runAhead(mailboxes: Mailboxes<T, S>): boolean {
    const { call, after } = mailboxes.takeNext() ?? {};
    if (call)
      this.#start(call, after ? (after.turn.isStopped ? undefined : after.turn.state) : this.#stateOf(call.key));
    if (call) return true;
    const reach = this.#isEnding ? Number.POSITIVE_INFINITY : this.#reach;
    if (this.nextDue > reach) return false;
    const soonest = this.#table.timers.items.slice(0, 2 * this.#concurrency);
    const timer = soonest.find((each) => each.dueAt <= reach && mailboxes.isNext(each));
    if (timer) this.#start(this.#callFor(timer), this.#stateOf(timer.actor.key));
    return timer !== undefined;
  }
}

function finite(time: number): number | undefined {
  return Number.isFinite(time) ? time : undefined;
}
