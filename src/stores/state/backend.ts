// What the journal needs from a place that keeps bytes. Every failure is a diagnosed RxhubError.
import type { Clock } from '../../support/clock.js';
import { withDeadline } from '../../support/deadline.js';
import { RxhubError } from '../../support/errors.js';

/** The name of a unit's one object that changes. */
export const HEAD = 'head';

/** Longer than the blob store's own limit, whose error says more. */
const REQUEST_TIMEOUT_MS = 15_000;

export interface TaggedBytes {
  readonly bytes: Buffer;
  /** Differs once other bytes have been written. */
  readonly tag: string;
}

/** One unit's objects. A write that has resolved is durable. One that has rejected may have landed, or may yet. */
export interface Shelf {
  /** The file or blob, for messages. It holds no secret. */
  placeOf(name: string): string;
  readHead(): Promise<TaggedBytes | undefined>;
  /** Writes only if the head still has `tag` or, given none, does not exist. The new tag, or undefined if that is not so. */
  swapHead(bytes: Buffer, tag: string | undefined): Promise<string | undefined>;
  /** The names of all objects but the head. */
  list(): Promise<string[]>;
  read(name: string): Promise<Buffer | undefined>;
  /** No name is ever used twice. */
  create(name: string, bytes: Buffer): Promise<void>;
  /** Succeeds if there is no such object. */
  delete(name: string): Promise<void>;
}

/** One consumer group's shelves. */
export interface StateBackend {
  /** The least time between routine commits, where the store cannot bear many. */
  readonly minIntervalMs?: number | undefined;
  /** At least those whose shelves hold anything. */
  units(): Promise<string[]>;
  shelf(unit: string): Shelf;
}

/** Makes every request end in time, even on a disk that hangs. */
export function withTimeLimits(backend: StateBackend, clock: Clock): StateBackend {
  const call = <T>(request: () => Promise<T>): Promise<T> =>
    withDeadline({ ms: REQUEST_TIMEOUT_MS, clock, late: timedOut }, request);
  return {
    get minIntervalMs() {
      return backend.minIntervalMs;
    },
    units: () => call(() => backend.units()),
    shelf(unit) {
      const shelf = backend.shelf(unit);
      return {
        placeOf: (name) => shelf.placeOf(name),
        readHead: () => call(() => shelf.readHead()),
        swapHead: (bytes, tag) => call(() => shelf.swapHead(bytes, tag)),
        list: () => call(() => shelf.list()),
        read: (name) => call(() => shelf.read(name)),
        create: (name, bytes) => call(() => shelf.create(name, bytes)),
        delete: (name) => call(() => shelf.delete(name)),
      };
    },
  };
}

function timedOut(): RxhubError {
  const problem = `The state store gave no answer in ${REQUEST_TIMEOUT_MS} ms.`;
  return new RxhubError('state-store-timeout', problem, { kind: 'weather' });
}
