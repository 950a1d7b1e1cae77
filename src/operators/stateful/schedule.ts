import { Heap } from '../../support/heap.js';
import { type Arena, withRoom } from './arena.js';

/** The ids of the actors that have timers, by the first timer of each and then by key. */
export class Schedule extends Heap<number> {
  nextDue: number = Number.POSITIVE_INFINITY;
  #dueAt: Float64Array = new Float64Array(0);
  /** One more than its index, and so 0 for an id that is not here. */
  #places: Int32Array = new Int32Array(0);

  constructor(private readonly keys: Arena) {
    super();
  }

  has(id: number): boolean {
    return id < this.#places.length && this.#places[id] !== 0;
  }

  /** For an id that is here. */
  dueAtOf(id: number): number {
    return this.#dueAt[id] as number;
  }

  /** With no time, it is taken out. */
  set(id: number, dueAt: number | undefined): void {
    if (id >= this.#places.length) {
      this.#places = withRoom(this.#places, id);
      this.#dueAt = withRoom(this.#dueAt, id);
    }
    const index = (this.#places[id] as number) - 1;
    if (index < 0 ? dueAt === undefined : dueAt === this.#dueAt[id]) return;
    if (dueAt === undefined) {
      this.removeAt(index);
      this.#places[id] = 0;
    } else {
      this.#dueAt[id] = dueAt;
      if (index < 0) this.add(id);
      else this.movedAt(index);
    }
    this.nextDue = this.items.length === 0 ? Infinity : this.dueAtOf(this.first as number);
  }

  /** Up to `most`, in the order in which their timers fire. */
  dueBy(time: number, most: number): number[] {
    return this.leading((id) => this.dueAtOf(id) <= time, most);
  }

  countDueBy(time: number, most: number): number {
    return this.countLeading((id) => this.dueAtOf(id) <= time, most);
  }

  override isBefore(one: number, other: number): boolean {
    const difference = this.dueAtOf(one) - this.dueAtOf(other);
    return difference === 0 ? this.keys.isBefore(one, other) : difference < 0;
  }

  protected override placed(id: number, index: number): void {
    this.#places[id] = index + 1;
  }
}
