import { finished, sinkFailed } from '../engine/callbacks.js';
import { batchOf } from '../engine/sending/batch.js';
import { nameOf, type SendContext, type Sink } from '../engine/sending/sink.js';
import type { Ancestor, Blame, Delivery, Origin } from '../engine/tracking/delivery.js';
import { isRetryable, RxhubError } from '../support/errors.js';

export type Carried<T> = Omit<Delivery<T>, 'ack' | 'reject'>;

export interface Refusal extends Blame {
  readonly reason: string;
}

/** A record as one inner sink sees it. The sink that wraps that one decides what settling it means. */
export class Leg<T> implements Delivery<T> {
  #isSettled = false;

  /** @param onSettled Called once, with the refusal if it was rejected. */
  constructor(
    private readonly record: Carried<T>,
    private readonly onSettled: (refusal: Refusal | undefined) => void,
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

  get inheritedLane(): string | undefined {
    return this.record.inheritedLane;
  }

  get event(): Ancestor | undefined {
    return this.record.event;
  }

  get isSettled(): boolean {
    return this.#isSettled;
  }

  ack(): void {
    this.#settle(undefined);
  }

  reject(reason: string, blame?: Blame): void {
    this.#settle({ ...blame, reason: String(reason) });
  }

  #settle(refusal: Refusal | undefined): void {
    if (this.#isSettled) return;
    this.#isSettled = true;
    this.onSettled(refusal);
  }
}

/** One attempt on an inner sink. What that has not rejected by the end is delivered. */
export async function sendTo<T>(sink: Sink<T>, legs: readonly Leg<T>[], context: SendContext): Promise<void> {
  try {
    await finished(sink.send(batchOf(legs), context), context.signal);
  } catch (error) {
    throw sinkFailed(nameOf(sink), legs, error);
  }
  for (const leg of legs) leg.ack();
}

export function settle(record: Delivery<unknown>, refusal: Refusal | undefined): void {
  if (refusal === undefined) record.ack();
  else record.reject(refusal.reason, refusal);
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
