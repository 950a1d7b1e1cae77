import type { StoredActor } from '../../engine/state/store.js';
import type { Cut } from '../../engine/state/stretch.js';
import { decodeState, encodeState } from '../../records/state-codec.js';
import { Heap, type HeapItem } from '../../support/heap.js';

/** About what an actor and a timer take in memory, besides their text. */
const ACTOR_BYTES = 110;
const TIMER_BYTES = 60;
/** A Map stops the world as it grows, for longer the larger it is. */
const SHARDS = 16;

export interface ActorTimer extends HeapItem {
  readonly actor: Actor;
  readonly name: string;
  dueAt: number;
}

export class Actor {
  /** As the last cut left it. */
  text: string = '';
  /** It lives only from a change to the next cut, so that what it holds of events does too. */
  state: unknown = undefined;
  status: 'encoded' | 'changed' | 'stopped' = 'encoded';
  /** Most have one, and a Map would outweigh all the rest. */
  timers: ActorTimer | Map<string, ActorTimer> | undefined = undefined;

  constructor(readonly key: string) {}

  get allTimers(): readonly ActorTimer[] {
    const { timers } = this;
    return timers instanceof Map ? [...timers.values()] : timers ? [timers] : [];
  }

  timerNamed(name: string): ActorTimer | undefined {
    const { timers } = this;
    return timers instanceof Map ? timers.get(name) : timers?.name === name ? timers : undefined;
  }
}

export function isEarlier(one: ActorTimer, other: ActorTimer): boolean {
  if (one.dueAt !== other.dueAt) return one.dueAt < other.dueAt;
  return one.actor === other.actor ? one.name < other.name : one.actor.key < other.actor.key;
}

/** One step's actors and their timers, and which of them have changed since the last cut. */
export class Table {
  readonly timers: Heap<ActorTimer> = new Heap(isEarlier);
  keys: number = 0;
  /** State counts as it was at the last cut. */
  bytes: number = 0;
  readonly #shards: readonly Map<string, Actor>[] = Array.from({ length: SHARDS }, () => new Map());
  /** One that was stopped comes before any later actor of its key. */
  #changed: Actor[] = [];
  #encoded: number = 0;

  constructor(private readonly step: string) {}

  get hasChanges(): boolean {
    return this.#changed.length > 0;
  }

  find(key: string): Actor | undefined {
    return this.#shardOf(key).get(key);
  }

  stateOf(actor: Actor | undefined): unknown {
    return actor?.status === 'encoded' ? decodeState(actor.text) : actor?.state;
  }

  /** @param actor The key's, if it has one. */
  put(key: string, actor: Actor | undefined, state: unknown): Actor {
    const changed = actor ?? this.#add(key);
    if (changed.status === 'encoded') this.#changed.push(changed);
    changed.status = 'changed';
    changed.state = state;
    return changed;
  }

  stop(actor: Actor): void {
    for (const { name } of actor.allTimers) this.setTimer(actor, name, undefined);
    this.put(actor.key, actor, undefined).status = 'stopped';
    this.#shardOf(actor.key).delete(actor.key);
    this.keys--;
    this.bytes -= ACTOR_BYTES + actor.key.length + actor.text.length;
  }

  /** With no time, it is cleared. */
  setTimer(actor: Actor, name: string, dueAt: number | undefined): void {
    const timer = actor.timerNamed(name);
    if (!timer) {
      if (dueAt !== undefined) this.#addTimer({ actor, name, dueAt, heapIndex: 0 });
    } else if (dueAt === undefined) this.#removeTimer(timer);
    else if (dueAt !== timer.dueAt) {
      timer.dueAt = dueAt;
      this.timers.moved(timer);
    }
  }

  load({ key, state = '', timers }: StoredActor): Actor {
    const actor = this.#add(key);
    this.#setText(actor, state);
    for (const [name, dueAt] of timers) this.setTimer(actor, name, dueAt);
    return actor;
  }

  /** Encodes up to `most` of the changed actors. Throws for state that cannot be kept. */
  encodeSome(most: number, cut: Cut | undefined): void {
    const { step } = this;
    for (const end = Math.min(this.#changed.length, this.#encoded + most); this.#encoded < end; ) {
      const actor = this.#changed[this.#encoded++] as Actor;
      const { key } = actor;
      if (actor.status === 'changed') {
        this.#setText(actor, encodeState(actor.state));
        cut?.add({ step, key, state: actor.text, timers: actor.allTimers.map(({ name, dueAt }) => [name, dueAt]) });
      } else if (actor.text !== '') cut?.add({ step, key, state: undefined, timers: [] });
    }
    if (this.#encoded === this.#changed.length) [this.#changed, this.#encoded] = [[], 0];
  }

  #shardOf(key: string): Map<string, Actor> {
    const { length } = key;
    const mixed = length < 2 ? 0 : key.charCodeAt(length - 1) + 5 * key.charCodeAt(length >> 1) + key.charCodeAt(1);
    return this.#shards[mixed % SHARDS] as Map<string, Actor>;
  }

  #add(key: string): Actor {
    const actor = new Actor(key);
    this.#shardOf(key).set(key, actor);
    this.keys++;
    this.bytes += ACTOR_BYTES + key.length;
    return actor;
  }

  #setText(actor: Actor, text: string): void {
    this.bytes += text.length - actor.text.length;
    actor.text = text;
    actor.state = undefined;
    actor.status = 'encoded';
  }

  #addTimer(timer: ActorTimer): void {
    const { actor, name } = timer;
    const { timers } = actor;
    if (timers === undefined) actor.timers = timer;
    else actor.timers = (timers instanceof Map ? timers : new Map([[timers.name, timers]])).set(name, timer);
    this.timers.add(timer);
    this.bytes += TIMER_BYTES + name.length;
  }

  #removeTimer(timer: ActorTimer): void {
    const { actor, name } = timer;
    if (actor.timers instanceof Map && actor.timers.size > 1) actor.timers.delete(name);
    else actor.timers = undefined;
    this.timers.remove(timer);
    this.bytes -= TIMER_BYTES + name.length;
  }
}
