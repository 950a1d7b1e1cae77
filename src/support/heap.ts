/** A priority queue whose items can be moved and removed, by those who keep note of where they are. */
export class Heap<T> {
  /** No item is before the one at half its index. */
  readonly items: T[] = [];

  constructor(
    private readonly isBefore: (one: T, other: T) => boolean,
    private readonly onPlaced: (item: T, index: number) => void = () => {},
  ) {}

  get first(): T | undefined {
    return this.items[0];
  }

  add(item: T): void {
    this.movedAt(this.items.push(item) - 1);
  }

  removeAt(index: number): void {
    const last = this.items.pop() as T;
    if (index === this.items.length) return;
    this.items[index] = last;
    this.movedAt(index);
  }

  /** Call when what orders the item at `from` has changed. */
  movedAt(from: number): void {
    const { items, isBefore } = this;
    const item = items[from] as T;
    let index = from;
    while (index > 0 && isBefore(item, items[(index - 1) >> 1] as T)) index = this.#fill(index, (index - 1) >> 1);
    for (let child = 2 * index + 1; child < items.length; child = 2 * index + 1) {
      if (child + 1 < items.length && isBefore(items[child + 1] as T, items[child] as T)) child++;
      if (!isBefore(items[child] as T, item)) break;
      index = this.#fill(index, child);
    }
    items[index] = item;
    this.onPlaced(item, index);
  }

  /** In order, the first `most` of the items that pass a test, which all before them pass too. */
  leading(passes: (item: T) => boolean, most: number): T[] {
    const { items, isBefore } = this;
    const found: T[] = [];
    const candidates = new Heap<number>((one, other) => isBefore(items[one] as T, items[other] as T));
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

  /** Fills the hole with the item at `from`, which is the next hole. */
  #fill(hole: number, from: number): number {
    const item = this.items[from] as T;
    this.items[hole] = item;
    this.onPlaced(item, hole);
    return from;
  }
}
