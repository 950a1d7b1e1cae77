import type { StoredActor } from '../../engine/state/store.js';
import { Heap } from '../../support/heap.js';

export interface ActorTimer {
  readonly name: string;
  readonly dueAt: number;
}

interface Entry extends ActorTimer {
  index: number;
}

interface Many {
  readonly byName: Map<string, Entry>;
  readonly order: Heap<Entry>;
}

/** One actor's timers. */
export class Timers {
  /** Most have one, and the means to order many would outweigh all the rest. */
  #only: Entry | undefined = undefined;
  #many: Many | undefined = undefined;

  get size(): number {
    return this.#many?.byName.size ?? (this.#only ? 1 : 0);
  }

  /** By time, and then by name. */
  get first(): ActorTimer | undefined {
    return this.#many ? this.#many.order.first : this.#only;
  }

  get stored(): StoredActor['timers'] {
    const all = this.#many?.order.items ?? (this.#only ? [this.#only] : []);
    return all.map(({ name, dueAt }) => [name, dueAt]);
  }

  /** With no time, it is cleared. */
  set(name: string, dueAt: number | undefined): void {
    const only = this.#only;
    const entry = dueAt === undefined ? undefined : { name, dueAt, index: 0 };
    if (!this.#many && (only === undefined || only.name === name)) {
      this.#only = entry;
      return;
    }
    this.#many ??= manyOf(only as Entry);
    const { byName, order } = this.#many;
    const former = byName.get(name);
    if (former) order.removeAt(former.index);
    if (entry) {
      byName.set(name, entry);
      order.add(entry);
    } else byName.delete(name);
  }
}

function manyOf(entry: Entry): Many {
  const order = new Heap(isEarlier, place);
  order.add(entry);
  return { byName: new Map([[entry.name, entry]]), order };
}

function isEarlier(one: Entry, other: Entry): boolean {
  return one.dueAt < other.dueAt || (one.dueAt === other.dueAt && one.name < other.name);
}

function place(entry: Entry, index: number): void {
  entry.index = index;
}
