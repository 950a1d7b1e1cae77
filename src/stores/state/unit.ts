import type { StoredState } from '../../engine/state/store.js';
import type { Clock } from '../../support/clock.js';
import { hasCode, RxhubError } from '../../support/errors.js';
import { HEAD, type Shelf } from './backend.js';
import { damaged, decodeHead, encodeHead, type Head, partsOf, type Segment } from './format.js';
import { readSegments } from './segments.js';
import { exists, only, type Pace, type Sorted } from './sorted.js';

/** A head, and what a write that replaces it must show. */
export interface TaggedHead extends Head {
  readonly tag: string | undefined;
}

export const NO_HEAD: TaggedHead = { revision: 0, writtenAt: 0, segments: [], tag: undefined };

const MAX_ATTEMPTS = 8;

/** One unit's head and segments, as anyone may read them while its owner writes. */
export class Unit {
  readonly place: string;

  constructor(
    readonly shelf: Shelf,
    readonly clock: Clock,
    readonly pace: Pace,
  ) {
    this.place = shelf.placeOf(HEAD);
  }

  async head(): Promise<TaggedHead> {
    const stored = await this.shelf.readHead();
    return stored ? { ...decodeHead(this.shelf, stored.bytes), tag: stored.tag } : NO_HEAD;
  }

  /** The head, once it is known that nothing is missing. */
  checkedHead(): Promise<TaggedHead> {
    return this.untilSettled(async () => {
      const head = await this.head();
      const names = new Set(await this.shelf.list());
      // A head is written before any part, and is never deleted.
      const isHeadLost = head === NO_HEAD && names.size > 0;
      const missing = isHeadLost ? HEAD : head.segments.flatMap(partsOf).find((name) => !names.has(name));
      if (missing === undefined) return head;
      if ((await this.head()).tag === head.tag) throw damaged(this.shelf, missing, 'is missing');
      return undefined;
    });
  }

  /** Undefined if `base` is no longer the head. */
  async swap({ tag: baseTag, ...base }: TaggedHead, change: Partial<Head>): Promise<TaggedHead | undefined> {
    const head = { ...base, ...change, revision: base.revision + 1, writtenAt: this.clock.wallTime() };
    const tag = await this.shelf.swapHead(encodeHead(head), baseTag);
    return tag === undefined ? undefined : { ...head, tag };
  }

  stateAt({ header, segments }: Head): StoredState {
    return { place: this.place, header, actors: () => only(this.read(segments), exists) };
  }

  /** A part that is missing is damage only if the head still lists it. Otherwise it was merged, and swept away. */
  async *read(segments: readonly Segment[]): Sorted {
    try {
      yield* readSegments(this.shelf, segments, this.pace);
    } catch (error) {
      if (!hasCode(error, 'state-damaged')) throw error;
      const listed = new Set((await this.head()).segments.map(({ id }) => id));
      throw segments.every(({ id }) => listed.has(id)) ? error : this.#changed();
    }
  }

  /** Repeats an attempt that gives undefined because someone else wrote the head meanwhile. */
  async untilSettled<T>(attempt: () => Promise<T | undefined>): Promise<T> {
    for (let count = 0; count < MAX_ATTEMPTS; count++) {
      const result = await attempt();
      if (result !== undefined) return result;
    }
    throw this.#changed();
  }

  #changed(): RxhubError {
    return new RxhubError('state-changed', `The state in ${this.place} changed while it was read.`, {
      kind: 'weather',
    });
  }
}
