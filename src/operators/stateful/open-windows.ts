export class Window<S> {
  /** Its subtrees. */
  earlier: Window<S> | undefined = undefined;
  later: Window<S> | undefined = undefined;

  constructor(
    readonly start: number,
    public end: number,
    public value: S,
  ) {}
}

export type StoredWindow<S> = readonly [start: number, end: number, value: S];

/**
 * One key's open windows, by their starts. It is a splay tree: the window that was last asked for is at the root, where
 * the next record mostly wants it, and no order of arrival costs more than a logarithm a record.
 */
export class OpenWindows<S> {
  #root: Window<S> | undefined = undefined;

  /** Stored state may hold windows of no length, which stand for ones that were emitted. */
  static from<S>(stored: readonly StoredWindow<S>[]): OpenWindows<S> {
    const windows = new OpenWindows<S>();
    for (const [start, end, value] of stored) if (start < end) windows.add(new Window(start, end, value));
    return windows;
  }

  get isEmpty(): boolean {
    return this.#root === undefined;
  }

  /** In order. The tree may be too deep for recursion. */
  get stored(): StoredWindow<S>[] {
    const stored: StoredWindow<S>[] = [];
    const above: Window<S>[] = [];
    let next = this.#root;
    while (next || above.length > 0) {
      for (; next?.earlier; next = next.earlier) above.push(next);
      const { start, end, value, later } = next ?? (above.pop() as Window<S>);
      stored.push([start, end, value]);
      next = later;
    }
    return stored;
  }

  /** It has no `later` only if it is the newest. */
  at(start: number): Window<S> | undefined {
    if (this.#root && this.#root.start !== start) this.#root = splay(this.#root, start);
    return this.#root?.start === start ? this.#root : undefined;
  }

  /** The last that starts at or before `time`. */
  lastBy(time: number): Window<S> | undefined {
    const root = this.#root && splay(this.#root, time);
    this.#root = root;
    if (!root || root.start <= time) return root;
    root.earlier &&= splay(root.earlier, time);
    return root.earlier;
  }

  /** No other may have its start. */
  add(window: Window<S>): void {
    const near = this.#root && splay(this.#root, window.start);
    this.#root = window;
    if (!near) return;
    if (near.start < window.start) {
      window.later = near.later;
      near.later = undefined;
      window.earlier = near;
    } else {
      window.earlier = near.earlier;
      near.earlier = undefined;
      window.later = near;
    }
  }

  remove({ start }: Window<S>): void {
    const { earlier, later } = this.at(start) as Window<S>;
    this.#root = earlier ? splay(earlier, start) : later;
    if (earlier) (this.#root as Window<S>).later = later;
  }
}

/** Gives the new root: the window that has this start, or else one next to where it would be. */
function splay<S>(root: Window<S>, start: number): Window<S> {
  // The path is taken apart into two trees, of what is before `start` and after it. Each grows at its inner end.
  let before: Window<S> | undefined;
  let after: Window<S> | undefined;
  let lastBefore: Window<S> | undefined;
  let firstAfter: Window<S> | undefined;
  let top = root;
  for (;;) {
    if (start < top.start && top.earlier) {
      if (start < top.earlier.start) top = raiseEarlier(top, top.earlier);
      if (!top.earlier) break;
      if (firstAfter) firstAfter.earlier = top;
      else after = top;
      firstAfter = top;
      top = top.earlier;
    } else if (start > top.start && top.later) {
      if (start > top.later.start) top = raiseLater(top, top.later);
      if (!top.later) break;
      if (lastBefore) lastBefore.later = top;
      else before = top;
      lastBefore = top;
      top = top.later;
    } else break;
  }
  if (lastBefore) {
    lastBefore.later = top.earlier;
    top.earlier = before;
  }
  if (firstAfter) {
    firstAfter.earlier = top.later;
    top.later = after;
  }
  return top;
}

function raiseEarlier<S>(top: Window<S>, child: Window<S>): Window<S> {
  top.earlier = child.later;
  child.later = top;
  return child;
}

function raiseLater<S>(top: Window<S>, child: Window<S>): Window<S> {
  top.later = child.earlier;
  child.earlier = top;
  return child;
}
