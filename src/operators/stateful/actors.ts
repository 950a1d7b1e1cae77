import { setMaxListeners } from 'node:events';
import { describeThrow, type Seen } from '../../engine/callbacks.js';
import { aborted, DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT_MS } from '../../engine/sending/lanes.js';
import type { StoredActor } from '../../engine/state/store.js';
import type { Stretch } from '../../engine/state/stretch.js';
import type { Timeline } from '../../engine/state/timeline.js';
import type { TrackedRecord } from '../../engine/tracking/record.js';
import type { Upstream } from '../../engine/upstream.js';
import { copyOf } from '../../records/state-codec.js';
import { RxhubError } from '../../support/errors.js';
import { attempt, Call, type Caller } from './call.js';
import type { Line } from './line.js';
import { Mailboxes } from './mailboxes.js';
import { type Actor, Table } from './table.js';
import { TimerEvent } from './timer-event.js';
import { type Behaviour, Turn } from './turn.js';

/** What a changed key counts for towards the next cut, since all that a cut holds is on the heap. */
const CHANGE_BYTES = 1000;

export interface ActorsListener {
  /** An async call has ended. */
  ended(): void;
  fail(error: unknown): void;
}

/** One step's actors on one timeline. It calls them, and has what they did take effect when it is told to. */
export class Actors<T, S> implements Caller<T, S> {
  readonly table: Table;
  readonly run: Upstream;
  readonly limit: Caller<T, S>['limit'];
  readonly concurrency: number;
  readonly hasClock: boolean;
  /** The time of the latest message that took effect. */
  clock: number = Number.NEGATIVE_INFINITY;
  closedThrough: number = Number.NEGATIVE_INFINITY;
  /** Whether a timer's call has ever set one. Unknown until the first has fired. */
  doTimersRecur: boolean | undefined;
  readonly #closing: AbortController = new AbortController();
  /** Made once a call has proved to be async. */
  #mailboxes: Mailboxes<T, S> | undefined;
  /** Whether each callback has been seen to return at once, and so may work on the state itself. */
  #isRecordSync: boolean = false;
  #isTimerSync: boolean = false;
  #running: number = 0;
  #isClosed: boolean = false;

  constructor(
    readonly behaviour: Behaviour<T, S>,
    readonly label: string,
    private readonly timeline: Timeline,
    private readonly line: Line<T, S>,
    private readonly listener: ActorsListener,
  ) {
    const { timeoutMs = DEFAULT_TIMEOUT_MS, concurrency = DEFAULT_CONCURRENCY } = behaviour.options ?? {};
    const { signal } = this.#closing;
    setMaxListeners(0, signal);
    this.table = new Table(behaviour.name, behaviour.form);
    this.run = timeline.run;
    this.limit = { ms: timeoutMs, clock: this.run.clock, signal };
    this.concurrency = concurrency;
    this.hasClock = timeline.settings.hasClock;
    if (behaviour.options) this.#mailboxes = new Mailboxes(this.table);
  }

  get areAsync(): boolean {
    return this.#mailboxes !== undefined;
  }

  /** Whether a record whose turn it is may be given to `callAtOnce`. */
  get takeRecordsAtOnce(): boolean {
    return this.#isRecordSync && !this.#mailboxes;
  }

  /** Async calls that have not begun. */
  get waitingCount(): number {
    return this.#mailboxes?.waitingCount ?? 0;
  }

  load(stored: StoredActor, storedVersion: number): void {
    const { migrate, version } = this.behaviour;
    this.table.load(stored);
    const actor = migrate && storedVersion !== version && this.table.find(stored.key);
    if (!actor) return;
    const { key } = stored;
    const { state } = actor;
    try {
      this.table.change(actor, migrate(state, storedVersion));
    } catch (cause) {
      const problem = `migrate of ${this.label} failed. ${describeThrow(cause, [{ value: state, key }])}`;
      throw new RxhubError('callback-failed', problem, { cure: 'The stored state is as it was.', cause });
    }
  }

  weigh(mostBytes: number, textBytes: number): number {
    const bytes = CHANGE_BYTES * this.table.changeCount;
    return bytes > mostBytes ? bytes : bytes + this.table.weigh(mostBytes - bytes, textBytes);
  }

  /** The call has joined the line. */
  post(call: Call<T, S>): void {
    this.#mailboxes?.post(call);
  }

  /** The call for the timer whose turn it is, which may have begun already. */
  nextTimerCall(stretch: Stretch): Call<T, S> {
    const key = this.table.nextKey;
    const call = this.#mailboxes?.timerCallOf(key) ?? this.#timerCallFor(key, this.table.findNext(), stretch);
    call.stretch = stretch;
    return call;
  }

  /** Gives the turn, which has taken effect, or else the call that its callback has turned out to need. */
  callAtOnce(record: TrackedRecord<T>, key: string, stretch: Stretch): Turn<S> | Call<T, S> {
    const { time, reach } = this.line;
    const actor = this.table.find(key);
    const turn = new Turn(key, Math.max(time, this.clock), actor?.state as S, this, false);
    const pending = attempt(this.behaviour, turn, record);
    if (!pending) {
      this.#takeEffect(turn, actor, undefined);
      return turn;
    }
    const call = new Call<T, S>(key, turn.time, reach, stretch, record, undefined);
    call.turn = turn;
    call.await(this, pending, copyOf(actor?.state as S));
    this.#follow(call, true);
    this.#mailboxes?.begun(call);
    return call;
  }

  /** For the call whose turn it is: has it take effect, if it has ended or ends at once. */
  carryOut(call: Call<T, S>): boolean {
    if (call.status === 'running' || (call.status === 'waiting' && this.#running >= this.concurrency)) return false;
    const actor = call.record ? this.table.find(call.key) : this.table.findNext();
    if (call.status === 'waiting') this.#start(call, actor?.state as S);
    if (call.status !== 'done') return false;
    this.#takeEffect(call.turn, actor, call.timer);
    this.#mailboxes?.tookEffect(call);
    return true;
  }

  /** Begins one async call before its turn. False if none can. */
  runAhead(): boolean {
    const mailboxes = this.#mailboxes;
    if (!mailboxes || this.#running >= this.concurrency) return false;
    const mailbox = mailboxes.takeNext();
    const call = mailbox ? mailbox.first : this.#timerToRunAhead(mailboxes);
    if (!call) return false;
    const after = mailbox?.last?.turn;
    if (!after) this.#start(call, this.table.find(call.key)?.state as S);
    else this.#start(call, after.isStopped ? undefined : after.state);
    return true;
  }

  describe(call: Call<T, S>): Seen {
    const { record, key, before } = call;
    const origin = record?.origin ?? new TimerEvent(call, this.behaviour.name, this.timeline).origin;
    return { value: [record?.value, before], key, origin };
  }

  ended(call: Call<T, S>): void {
    if (this.#isClosed) return;
    this.#running--;
    this.#mailboxes?.ended(call);
    this.listener.ended();
  }

  fail(error: unknown): void {
    this.listener.fail(error);
  }

  close(): void {
    this.#isClosed = true;
    this.#closing.abort(aborted());
  }

  #takeEffect(turn: Turn<S>, actor: Actor | undefined, timer: string | undefined): void {
    const { table } = this;
    const { key, state, timers } = turn;
    const { changeCount } = table;
    this.clock = Math.max(this.clock, turn.time);
    if (timer !== undefined) this.#fired(turn);
    if (turn.isStopped) {
      if (actor) table.stop(actor, key);
    } else if (timer !== undefined) table.change(actor as Actor, state, [[timer, undefined], ...(timers ?? [])]);
    else if (actor || state !== undefined || timers) table.change(actor ?? table.create(key), state, timers);
    this.timeline.changed(CHANGE_BYTES * (table.changeCount - changeCount));
  }

  #fired({ timers, outputs, outputTime, time }: Turn<S>): void {
    this.doTimersRecur ||= timers !== undefined;
    if (outputs) this.closedThrough = Math.max(this.closedThrough, outputTime ?? time);
  }

  #timerCallFor(key: string, actor: Actor, stretch: Stretch): Call<T, S> {
    const name = this.table.firstTimerOf(actor);
    const dueAt = this.table.firstDueAt(actor);
    const call = new Call<T, S>(key, dueAt, dueAt, stretch, undefined, name);
    call.isFinal = dueAt > this.line.reach;
    return call;
  }

  #timerToRunAhead(mailboxes: Mailboxes<T, S>): Call<T, S> | undefined {
    const { hasEnded, reach, entries } = this.line;
    const time = hasEnded ? Number.MAX_VALUE : reach;
    if (this.table.nextDue > time) return undefined;
    const due = this.table.keysDueBy(time, 2 * this.concurrency);
    const key = due.find((each) => mailboxes.isTimerNext(each));
    if (key === undefined || !entries.first) return undefined;
    return this.#timerCallFor(key, this.table.find(key) as Actor, entries.first.stretch);
  }

  #start(call: Call<T, S>, state: S | undefined): void {
    const inPlace = (call.record ? this.#isRecordSync : this.#isTimerSync) && !this.#mailboxes;
    call.time = Math.max(call.time, this.clock);
    call.record?.resume();
    call.start(this, state, inPlace);
    if (call.status === 'running') this.#follow(call, inPlace);
    else if (call.record) this.#isRecordSync = true;
    else this.#isTimerSync = true;
    this.#mailboxes?.begun(call);
  }

  #follow(call: Call<T, S>, hasStateItself: boolean): void {
    const actor = hasStateItself && this.table.find(call.key);
    this.#running++;
    if (actor) this.table.restore(actor, call.before);
    if (this.#mailboxes) return;
    this.#mailboxes = new Mailboxes(this.table);
    for (const entry of this.line.entries) if (entry instanceof Call) this.post(entry);
  }
}
