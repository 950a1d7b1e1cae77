/** What can be in one list at a time. */
export interface Linked<T> {
  earlier: T | undefined;
  later: T | undefined;
}

/**
 * For items that come and go by the million. A long-lived Map or Set would keep them alive after they have left, since
 * V8 keeps its outgrown tables until a full collection.
 */
export class LinkedList<T extends Linked<T>> {
  #first: T | undefined;
  #last: T | undefined;

  get first(): T | undefined {
    return this.#first;
  }

  push(item: T): void {
    item.earlier = this.#last;
    if (this.#last) this.#last.later = item;
    else this.#first = item;
    this.#last = item;
  }

  /** False if it had left already. */
  remove(item: T): boolean {
    const { earlier, later } = item;
    if (!earlier && item !== this.#first) return false;
    if (earlier) earlier.later = later;
    else this.#first = later;
    if (later) later.earlier = earlier;
    else this.#last = earlier;
    item.earlier = undefined;
    item.later = undefined;
    return true;
  }
}
