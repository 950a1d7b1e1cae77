import type { StoredActor } from '../../engine/state/store.js';
import { Heap } from '../../support/heap.js';

interface ActorTimer {
  readonly name: string;
  readonly dueAt: number;
  index: number;
}

/** The timers of an actor that has had several at once: by time, and then by name. */
export class Timers extends Heap<ActorTimer> {
  readonly #byName: Map<string, ActorTimer> = new Map();

  constructor(stored: StoredActor['timers']) {
    super();
    for (const [name, dueAt] of stored) this.set(name, dueAt);
  }

  get size(): number {
    return this.items.length;
  }

  get stored(): StoredActor['timers'] {
    return this.items.map(({ name, dueAt }) => [name, dueAt]);
  }

  /** With no time, it is cleared. */
  set(name: string, dueAt: number | undefined): void {
    const former = this.#byName.get(name);
    if (former) this.removeAt(former.index);
    if (dueAt === undefined) this.#byName.delete(name);
    else {
      const timer = { name, dueAt, index: 0 };
      this.#byName.set(name, timer);
      this.add(timer);
    }
  }

  override isBefore(one: ActorTimer, other: ActorTimer): boolean {
    return one.dueAt < other.dueAt || (one.dueAt === other.dueAt && one.name < other.name);
  }

  protected override placed(timer: ActorTimer, index: number): void {
    timer.index = index;
  }
}
