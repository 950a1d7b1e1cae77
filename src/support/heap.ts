export interface HeapItem {
  /** The heap's own. */
  heapIndex: number;
}

/** A priority queue whose items can be moved and removed. */
export class Heap<T extends HeapItem> {
  /** The earlier an item stands here, the sooner it tends to be first. */
  readonly items: T[] = [];

  constructor(private readonly isBefore: (one: T, other: T) => boolean) {}

  get first(): T | undefined {
    return this.items[0];
  }

  add(item: T): void {
    item.heapIndex = this.items.push(item) - 1;
    this.moved(item);
  }

  remove(item: T): void {
    const last = this.items.pop() as T;
    if (last === item) return;
    last.heapIndex = item.heapIndex;
    this.moved(last);
  }

  /** Call when what orders the item has changed. */
  moved(item: T): void {
    const { items, isBefore } = this;
    let index = item.heapIndex;
    while (index > 0 && isBefore(item, items[(index - 1) >> 1] as T)) index = this.#fill(index, (index - 1) >> 1);
    for (let child = 2 * index + 1; child < items.length; child = 2 * index + 1) {
      if (child + 1 < items.length && isBefore(items[child + 1] as T, items[child] as T)) child++;
      if (!isBefore(items[child] as T, item)) break;
      index = this.#fill(index, child);
    }
    items[index] = item;
    item.heapIndex = index;
  }

  /** Fills the hole with the item at `from`, which is the next hole. */
  #fill(hole: number, from: number): number {
    const item = this.items[from] as T;
    this.items[hole] = item;
    item.heapIndex = hole;
    return from;
  }
}
