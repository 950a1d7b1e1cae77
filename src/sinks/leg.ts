import type { Delivery, Origin } from '../core/delivery.js';
import { isRetryable, RxhubError } from '../core/errors.js';

/** A record as one inner sink sees it. The sink that wraps that one decides what settling it means. */
export class Leg<T> implements Delivery<T> {
  #isSettled = false;

  /** @param onSettled Called once, with the reason if it was rejected. */
  constructor(
    private readonly record: Pick<Delivery<T>, 'value' | 'key' | 'origin'>,
    private readonly onSettled: (reason: string | undefined) => void,
  ) {}

  get value(): T {
    return this.record.value;
  }

  get key(): string | undefined {
    return this.record.key;
  }

  get origin(): Origin {
    return this.record.origin;
  }

  get isSettled(): boolean {
    return this.#isSettled;
  }

  ack(): void {
    this.#settle(undefined);
  }

  reject(reason: string): void {
    this.#settle(String(reason));
  }

  #settle(reason: string | undefined): void {
    if (this.#isSettled) return;
    this.#isSettled = true;
    this.onSettled(reason);
  }
}

export function settle(record: Delivery<unknown>, reason: string | undefined): void {
  if (reason === undefined) record.ack();
  else record.reject(reason);
}

/**
 * Waits for all the work, so that what succeeds is not repeated, and then throws the failure that matters most.
 * One that ends the run is thrown at once, or a timeout elsewhere could hide it.
 */
export async function allOrGravest(work: readonly Promise<void>[]): Promise<void> {
  const failures: unknown[] = [];
  const note = (error: unknown): void => {
    if (!isRetryable(error, true)) throw error;
    failures.push(error);
  };
  await Promise.all(work.map((each) => each.catch(note)));
  if (failures.length === 0) return;
  const ofKind = (kind: string): unknown =>
    failures.find((error) => error instanceof RxhubError && error.kind === kind);
  throw ofKind('access') ?? ofKind('throttled') ?? failures[0];
}

/** Closes all of them, whichever fail. */
export async function closeAll(closings: readonly Promise<void>[]): Promise<void> {
  for (const result of await Promise.allSettled(closings)) if (result.status === 'rejected') throw result.reason;
}
