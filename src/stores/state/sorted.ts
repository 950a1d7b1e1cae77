// Actors in the order of step and key, a block at a time. Any number of such streams merge with a block of each in
// memory, which serves a commit, a load and a compaction alike.
import type { StoredActor } from '../../engine/state/store.js';

/** Each actor at most once. No block is empty. */
export type Sorted = AsyncGenerator<readonly StoredActor[], void>;

/** Resolves at once, or in the next turn of the event loop if this one has been used enough. */
export type Pace = () => Promise<void>;

const SORTED_AT_ONCE = 2048;

function compare(a: StoredActor, b: StoredActor): number {
  if (a.step !== b.step) return a.step < b.step ? -1 : 1;
  if (a.key < b.key) return -1;
  return a.key === b.key ? 0 : 1;
}

/** Of two changes to one actor the later counts. */
export function sort(changes: readonly StoredActor[], pace: Pace): Sorted {
  async function* sortBlock(start: number): Sorted {
    await pace();
    const block = changes.slice(start, start + SORTED_AT_ONCE).sort(compare);
    yield block.filter((actor, index) => {
      const next = block[index + 1];
      return next === undefined || compare(actor, next) !== 0;
    });
  }
  const length = Math.ceil(changes.length / SORTED_AT_ONCE);
  const blocks = Array.from({ length }, (_, index) => sortBlock(index * SORTED_AT_ONCE));
  return merge(blocks, pace);
}

/** Where several have an actor, the last of them counts. */
export async function* merge(streams: readonly Sorted[], pace: Pace): Sorted {
  if (streams.length <= 1) return yield* streams[0] ?? [];
  const half = streams.length >> 1;
  const older = new Cursor(merge(streams.slice(0, half), pace));
  const newer = new Cursor(merge(streams.slice(half), pace));
  for (;;) {
    await Promise.all([older.fill(), newer.fill()]);
    if (!older.actor || !newer.actor) return yield* (older.actor ? older : newer).rest();
    await pace();
    yield mergeBlocks(older, newer);
  }
}

/** Up to the end of either's block. */
function mergeBlocks(older: Cursor, newer: Cursor): StoredActor[] {
  const block: StoredActor[] = [];
  while (older.actor && newer.actor && block.length < SORTED_AT_ONCE) {
    const order = compare(older.actor, newer.actor);
    block.push(order < 0 ? older.actor : newer.actor);
    if (order <= 0) older.advance();
    if (order >= 0) newer.advance();
  }
  return block;
}

export async function* only(stream: Sorted, isKept: (actor: StoredActor) => boolean): Sorted {
  for await (const block of stream) {
    const kept = block.filter(isKept);
    if (kept.length > 0) yield kept;
  }
}

export function exists(actor: StoredActor): boolean {
  return actor.state !== undefined;
}

class Cursor {
  /** Undefined at the end of a block. If it still is after `fill`, the stream has ended. */
  actor: StoredActor | undefined;
  #block: readonly StoredActor[] = [];
  #index: number = 0;

  constructor(private readonly stream: Sorted) {}

  advance(): void {
    this.actor = this.#block[++this.#index];
  }

  async fill(): Promise<void> {
    if (this.actor) return;
    this.#block = (await this.stream.next()).value ?? [];
    this.#index = 0;
    this.actor = this.#block[0];
  }

  async *rest(): Sorted {
    if (this.actor) yield this.#block.slice(this.#index);
    yield* this.stream;
  }
}
