/**
 * A priority queue whose items can be moved and removed, by those who keep note of where they are. Its order is a
 * method, which V8 can inline, as it cannot a callback that differs from one heap to the next.
 */
export abstract class Heap<T> {
  /** No item is before the one at half its index. */
  readonly items: T[] = [];

  abstract isBefore(one: T, other: T): boolean;

  protected placed(_item: T, _index: number): void {}

  get first(): T | undefined {
    return this.items[0];
  }

  add(item: T): void {
    this.#rise(item, this.items.push(item) - 1);
  }

  removeAt(index: number): void {
    const last = this.items.pop() as T;
    if (index < this.items.length) this.#rise(last, this.#sinkHole(index));
  }

  /** Call when what orders the item at `index` has changed. */
  movedAt(index: number): void {
    this.#rise(this.items[index] as T, this.#sinkHole(index));
  }

  /** In order, the first `most` of the items that pass a test, which all before them pass too. */
  leading(passes: (item: T) => boolean, most: number): T[] {
    const { items } = this;
    const found: T[] = [];
    const candidates = new Indexes(this);
    const offer = (index: number): void => {
      if (index < items.length && passes(items[index] as T)) candidates.add(index);
    };
    offer(0);
    for (let index = candidates.first; index !== undefined && found.length < most; index = candidates.first) {
      candidates.removeAt(0);
      found.push(items[index] as T);
      offer(2 * index + 1);
      offer(2 * index + 2);
    }
    return found;
  }

  /** How many `leading` would give. */
  countLeading(passes: (item: T) => boolean, most: number, from: number = 0): number {
    if (most === 0 || from >= this.items.length || !passes(this.items[from] as T)) return 0;
    const count = 1 + this.countLeading(passes, most - 1, 2 * from + 1);
    return count + this.countLeading(passes, most - count, 2 * from + 2);
  }

  /** All the way, since most items belong near the bottom: to ask at each level would double the comparisons. */
  #sinkHole(from: number): number {
    const { items } = this;
    let hole = from;
    for (let child = 2 * hole + 1; child < items.length; child = 2 * hole + 1) {
      if (child + 1 < items.length && this.isBefore(items[child + 1] as T, items[child] as T)) child++;
      this.#put(items[child] as T, hole);
      hole = child;
    }
    return hole;
  }

  #rise(item: T, from: number): void {
    const { items } = this;
    let hole = from;
    for (let parent = (hole - 1) >> 1; hole > 0 && this.isBefore(item, items[parent] as T); parent = (hole - 1) >> 1) {
      this.#put(items[parent] as T, hole);
      hole = parent;
    }
    this.#put(item, hole);
  }

  #put(item: T, index: number): void {
    this.items[index] = item;
    this.placed(item, index);
  }
}

/** Places in another heap, in the order of its items. */
class Indexes<T> extends Heap<number> {
  constructor(private readonly heap: Heap<T>) {
    super();
  }

  override isBefore(one: number, other: number): boolean {
    const { heap } = this;
    return heap.isBefore(heap.items[one] as T, heap.items[other] as T);
  }
}
