import type { StoredActor } from '../../engine/state/store.js';
import type { Cut } from '../../engine/state/stretch.js';
import { decodeState, encodeState } from '../../records/state-codec.js';
import { weightOf } from '../../records/state-weight.js';
import { Queue } from '../../support/queue.js';
import { Arena, withRoom } from './arena.js';
import { KeyIndex } from './key-index.js';
import { Schedule } from './schedule.js';
import { Timers } from './timers.js';
import { earlierDue, type StateForm, type TimerChange } from './turn.js';

/** What an id takes in the columns of the table, the index, the schedule and the arenas. */
const ID_BYTES = 72;
/** Past this many, the actor that was woken first is put back to sleep. */
const MAX_AWAKE = 50_000;

// An actor's flags.
/** It has changed since the last cut. */
const CHANGED = 1;
/** It was in an earlier cut. */
const STORED = 2;
/** Its state or timers differ from its text. */
const TOUCHED = 4;
/** Its state is only in its text. */
const ASLEEP = 8;
/** Its text begins with its timers, as JSON, and a line break. */
const TIMERS_IN_TEXT = 16;
// An id's flags, which outlast an actor that stops: which queues it is in.
const IN_WOKEN = 32;
const IN_CHANGED = 64;

const NO_TIMERS: StoredActor['timers'] = [];
const AS_IT_IS: StateForm<unknown> = { pack: (state) => state, unpack: (stored) => stored };

/** An actor as it was found. Do not keep it: once it has stopped, its id may be another's. */
export interface Actor {
  readonly id: number;
  readonly state: unknown;
}

/**
 * One step's actors, and which of them have changed since the last cut. An actor is a row in some columns, and its state
 * is an object only from a message to the next cut. Asleep, that is text outside the heap. As objects, a million actors
 * take over a gigabyte.
 */
export class Table {
  timerCount: number = 0;
  /** How many changes the next cut will hold. */
  changeCount: number = 0;
  readonly #index: KeyIndex = new KeyIndex();
  readonly #schedule: Schedule = new Schedule(this.#index.keys);
  readonly #texts: Arena = new Arena('utf8');
  /** Id 0 is nobody's. */
  readonly #states: unknown[] = [undefined];
  /** Most actors have one timer. Its name is enough then, since the schedule has its time. */
  readonly #timers: (string | Timers | undefined)[] = [undefined];
  #flags: Uint8Array = new Uint8Array(0);
  /** Ids, oldest first. Their actors may have stopped since. */
  readonly #woken: Queue<number> = new Queue();
  readonly #changed: Queue<number> = new Queue();
  readonly #stoppedKeys: Queue<string> = new Queue();
  #lastTimerName: string | undefined;

  constructor(
    private readonly step: string,
    private readonly form: StateForm<unknown> = AS_IT_IS,
  ) {}

  get keys(): number {
    return this.#index.size;
  }

  /** One that is awake counts as it was when it last slept. */
  get bytes(): number {
    return this.keys * ID_BYTES + this.#index.keys.usedBytes + this.#texts.usedBytes;
  }

  get nextDue(): number {
    return this.#schedule.nextDue;
  }

  get hasChanges(): boolean {
    return this.#woken.length + this.#changed.length + this.#stoppedKeys.length > 0;
  }

  /** The key whose timer is next. */
  get nextKey(): string {
    return this.#index.keys.read(this.#schedule.first as number);
  }

  /** Wakes the actor whose timer is next. */
  findNext(): Actor {
    return this.#awake(this.#schedule.first as number);
  }

  /** Up to `most` keys that have a timer due by `time`, in the order in which those fire. */
  keysDueBy(time: number, most: number): string[] {
    return this.#schedule.dueBy(time, most).map((id) => this.#index.keys.read(id));
  }

  countDueBy(time: number, most: number): number {
    return this.#schedule.countDueBy(time, most);
  }

  /** When the key's first timer is due. Wakes nobody. */
  firstDueOf(key: string): number {
    const id = this.nextDue === Infinity ? undefined : this.#index.find(key);
    return id !== undefined && this.#schedule.has(id) ? this.#schedule.dueAtOf(id) : Infinity;
  }

  /** For an actor that has a timer. */
  firstDueAt({ id }: Actor): number {
    return this.#schedule.dueAtOf(id);
  }

  /** The name of the first timer of an actor that has one. */
  firstTimerOf({ id }: Actor): string {
    const timers = this.#timers[id];
    return (typeof timers === 'object' ? timers.first?.name : timers) as string;
  }

  /** Wakes the key's actor, if it has one. */
  find(key: string): Actor | undefined {
    const id = this.#index.find(key);
    return id === undefined ? undefined : this.#awake(id);
  }

  /** Wakes nobody. */
  peek(key: string): unknown {
    const id = this.#index.find(key);
    if (id === undefined) return undefined;
    return this.#has(id, ASLEEP) ? this.#decode(this.#texts.read(id), id) : this.#states[id];
  }

  create(key: string): Actor {
    const id = this.#index.add(key);
    if (id >= this.#flags.length) this.#flags = withRoom(this.#flags, id);
    this.#states[id] = undefined;
    this.#timers[id] = undefined;
    return { id, state: undefined };
  }

  change({ id }: Actor, state: unknown, timerChanges?: readonly TimerChange[]): void {
    if (!this.#has(id, TOUCHED) || !this.#has(id, CHANGED)) this.#touch(id);
    // Storing a young object in an old array costs more than asking.
    if (!Object.is(state, this.#states[id])) this.#states[id] = state;
    if (timerChanges) for (const change of timerChanges) this.#setTimer(id, change[0], change[1]);
  }

  /** Puts back a state that was lent out. That is no change. */
  restore({ id }: Actor, state: unknown): void {
    this.#states[id] = state;
  }

  stop({ id }: Actor, key: string = this.#index.keys.read(id)): void {
    if (this.#has(id, ASLEEP)) this.#wake(id);
    if (this.#has(id, STORED)) this.#stoppedKeys.push(key);
    this.changeCount += Number(this.#has(id, STORED)) - Number(this.#has(id, CHANGED));
    this.timerCount -= countOf(this.#timers[id]);
    this.#schedule.set(id, undefined);
    this.#clear(id, ~(IN_WOKEN | IN_CHANGED));
    this.#states[id] = undefined;
    this.#timers[id] = undefined;
    this.#texts.delete(id);
    this.#index.remove(id, key);
  }

  load({ key, state = '', timers }: StoredActor): void {
    const { id } = this.create(key);
    this.#raise(id, STORED);
    this.#putInText(id, state, timers);
    this.timerCount += timers.length;
    if (timers.length > 0) this.#schedule.set(id, timers.reduce(earlierDue, Infinity));
  }

  /** At most how much memory those that are awake keep alive. It stops counting past `mostBytes`. See `weightOf`. */
  weigh(mostBytes: number, textBytes: number): number {
    let bytes = 0;
    for (const id of this.#woken) {
      const [state, timers] = [this.#states[id], this.#timers[id]];
      bytes += weightOf(state === undefined ? state : this.form.pack(state), mostBytes - bytes, textBytes);
      bytes += weightOf(typeof timers === 'object' ? timers.items : timers, mostBytes - bytes, textBytes);
      if (bytes > mostBytes) break;
    }
    return bytes;
  }

  /** Does a part of a cut: gives it one change, or puts one actor to sleep. Call until there are no changes. */
  cutOne(cut: Cut | undefined): void {
    const { step } = this;
    // These come first, since a key may have another actor by now.
    const stopped = this.#stoppedKeys.shift();
    if (stopped !== undefined) {
      this.changeCount--;
      return void cut?.add({ step, key: stopped, state: undefined, timers: NO_TIMERS });
    }
    const woken = this.#woken.shift();
    const id = woken ?? this.#changed.shift();
    if (id === undefined) return;
    const fresh = woken === undefined ? void this.#clear(id, IN_CHANGED) : this.#sleep(id);
    if (!this.#has(id, CHANGED)) return;
    this.changeCount--;
    this.#clear(id, CHANGED);
    this.#raise(id, STORED);
    cut?.add(this.#stored(id, fresh));
  }

  #has(id: number, flag: number): boolean {
    return ((this.#flags[id] as number) & flag) !== 0;
  }

  #raise(id: number, flags: number): void {
    this.#flags[id] = (this.#flags[id] as number) | flags;
  }

  #clear(id: number, flags: number): void {
    this.#flags[id] = (this.#flags[id] as number) & ~flags;
  }

  #awake(id: number): Actor {
    if (this.#has(id, ASLEEP)) this.#wake(id);
    return { id, state: this.#states[id] };
  }

  #touch(id: number): void {
    if (this.#has(id, ASLEEP)) this.#wake(id);
    this.#countAsWoken(id);
    if (!this.#has(id, CHANGED)) this.changeCount++;
    if (!this.#has(id, IN_CHANGED)) this.#changed.push(id);
    this.#raise(id, TOUCHED | CHANGED | IN_CHANGED);
  }

  #wake(id: number): void {
    const text = this.#texts.read(id);
    this.#states[id] = this.#decode(text, id);
    if (this.#has(id, TIMERS_IN_TEXT)) {
      const timers = timersIn(text);
      this.#timers[id] = timers.length === 1 ? timers[0]?.[0] : new Timers(timers);
    }
    this.#clear(id, ASLEEP);
    this.#countAsWoken(id);
  }

  #countAsWoken(id: number): void {
    if (this.#has(id, IN_WOKEN)) return;
    if (this.#woken.length >= MAX_AWAKE) this.#sleep(this.#woken.shift() as number);
    this.#woken.push(id);
    this.#raise(id, IN_WOKEN);
  }

  /** For an id that has left the woken. Gives its state as text, if that had to be worked out anew. */
  #sleep(id: number): string | undefined {
    const isTouched = this.#has(id, TOUCHED);
    this.#clear(id, IN_WOKEN | TOUCHED);
    if (!isTouched) return void (this.#texts.has(id) && this.#leaveToText(id));
    const state = this.#states[id];
    if (isScalar(state) && this.#sharesTimer(id)) {
      this.#texts.delete(id);
      return undefined;
    }
    const text = this.#encode(state);
    this.#putInText(id, text, this.#timersOf(id));
    return text;
  }

  #putInText(id: number, state: string, timers: StoredActor['timers']): void {
    const name = timers.length === 1 ? timers[0]?.[0] : undefined;
    const isInText = timers.length > 0 && (name === undefined || name !== this.#lastTimerName);
    this.#texts.write(id, isInText ? `${JSON.stringify(timers)}\n${state}` : state);
    this.#timers[id] = timers.length > 0 ? this.#lastTimerName : undefined;
    if (isInText && name !== undefined) this.#lastTimerName = name;
    this.#clear(id, TIMERS_IN_TEXT);
    if (isInText) this.#raise(id, TIMERS_IN_TEXT);
    this.#leaveToText(id);
  }

  #leaveToText(id: number): void {
    this.#raise(id, ASLEEP);
    this.#states[id] = undefined;
    if (this.#has(id, TIMERS_IN_TEXT)) this.#timers[id] = undefined;
  }

  /** Whether its timers take no memory of their own. Most actors of a step give theirs the same name. */
  #sharesTimer(id: number): boolean {
    const timers = this.#timers[id];
    if (timers === undefined) return true;
    if (timers !== this.#lastTimerName) return false;
    this.#timers[id] = this.#lastTimerName;
    return true;
  }

  /** @param fresh Its state as text, if that is at hand. */
  #stored(id: number, fresh: string | undefined): StoredActor {
    const { step } = this;
    const key = this.#index.keys.read(id);
    if (this.#has(id, ASLEEP) && this.#has(id, TIMERS_IN_TEXT)) {
      const text = this.#texts.read(id);
      return { step, key, state: stateIn(text), timers: timersIn(text) };
    }
    const state = fresh ?? (this.#has(id, ASLEEP) ? this.#texts.read(id) : this.#encode(this.#states[id]));
    return { step, key, state, timers: this.#timersOf(id) };
  }

  #encode(state: unknown): string {
    return encodeState(state === undefined ? state : this.form.pack(state));
  }

  #decode(text: string, id: number): unknown {
    const stored = decodeState(this.#has(id, TIMERS_IN_TEXT) ? stateIn(text) : text);
    return stored === undefined ? stored : this.form.unpack(stored);
  }

  #timersOf(id: number): StoredActor['timers'] {
    const timers = this.#timers[id];
    return typeof timers === 'string' ? [[timers, this.#schedule.dueAtOf(id)]] : (timers?.stored ?? NO_TIMERS);
  }

  #setTimer(id: number, name: string, dueAt: number | undefined): void {
    const former = this.#timers[id];
    this.timerCount -= countOf(former);
    if (former === undefined || former === name) {
      this.#timers[id] = dueAt === undefined ? undefined : name;
      this.#schedule.set(id, dueAt);
    } else if (typeof former === 'object' || dueAt !== undefined) {
      const timers = typeof former === 'object' ? former : new Timers(this.#timersOf(id));
      timers.set(name, dueAt);
      this.#timers[id] = timers;
      this.#schedule.set(id, timers.first?.dueAt);
    }
    this.timerCount += countOf(this.#timers[id]);
  }
}

/** Such a state takes less room in its column than as text. */
function isScalar(state: unknown): boolean {
  return typeof state === 'boolean' || typeof state === 'number';
}

function countOf(timers: string | Timers | undefined): number {
  return typeof timers === 'string' ? 1 : (timers?.size ?? 0);
}

function timersIn(text: string): StoredActor['timers'] {
  return JSON.parse(text.slice(0, text.indexOf('\n')));
}

function stateIn(text: string): string {
  return text.slice(text.indexOf('\n') + 1);
}
