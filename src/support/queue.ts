/** First in, first out, without the cost of `Array.shift` on a long array. */
export class Queue<T> {
  #items: (T | undefined)[] = [];
  #head: number = 0;

  get length(): number {
    return this.#items.length - this.#head;
  }

  get first(): T | undefined {
    return this.#items[this.#head];
  }

  [Symbol.iterator](): Iterator<T> {
    return (this.#items.slice(this.#head) as T[]).values();
  }

  at(index: number): T | undefined {
    return this.#items[this.#head + index];
  }

  push(item: T): void {
    this.#items.push(item);
  }

  /** Takes out those that match, and gives them. */
  remove(matches: (item: T) => boolean): T[] {
    const all = this.#items.slice(this.#head) as T[];
    const removed = all.filter(matches);
    if (removed.length > 0) [this.#items, this.#head] = [all.filter((item) => !matches(item)), 0];
    return removed;
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const item = this.#items[this.#head];
    this.#items[this.#head++] = undefined;
    this.#shrink();
    return item;
  }

  /** Takes out the first `count`, and gives them. */
  take(count: number): T[] {
    const taken = this.#items.slice(this.#head, this.#head + count) as T[];
    this.#items.fill(undefined, this.#head, this.#head + taken.length);
    this.#head += taken.length;
    this.#shrink();
    return taken;
  }

  #shrink(): void {
    if (this.#head < 1024 || this.#head < this.length) return;
    this.#items = this.#items.slice(this.#head);
    this.#head = 0;
  }
}
