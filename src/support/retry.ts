import { z } from 'zod';
import { type Clock, sleep, systemClock } from './clock.js';
import { isRetryable, messageOf, RxhubError } from './errors.js';
import { delayMs, positiveInteger } from './options.js';

/** A wrong header must not stop a pipeline for a day. */
const MAX_RETRY_AFTER_MS = 300_000;

export interface RetryOptions {
  /** Attempts in all, the first included. By default there is no limit. */
  readonly maxAttempts?: number | undefined;
  /** The wait after the first failure, which doubles with each further one. Default 100. */
  readonly initialDelayMs?: number | undefined;
  /** Default 10,000. */
  readonly maxDelayMs?: number | undefined;
}

export const retrySchema: z.ZodType<RetryOptions, RetryOptions> = z.strictObject({
  maxAttempts: positiveInteger.or(z.literal(Number.POSITIVE_INFINITY)).optional(),
  initialDelayMs: delayMs.optional(),
  maxDelayMs: delayMs.optional(),
});

/** A failed attempt that will be made again. */
export interface Setback {
  readonly attempt: number;
  readonly delayMs: number;
  readonly error: unknown;
  /** In place of the error's own message, which may not be safe to log. */
  readonly problem?: string;
}

/** Jittered, so that what failed together does not come back together. */
export function backoffMs(attempt: number, retry: RetryOptions, clock: Clock = systemClock): number {
  const { initialDelayMs = 100, maxDelayMs = Math.max(10_000, initialDelayMs) } = retry;
  const full = Math.min(maxDelayMs, initialDelayMs * 2 ** Math.min(attempt - 1, 30));
  return Math.round(full * (1 - clock.random() / 4));
}

/** The wait in a `Retry-After` header: seconds, or a date. That is read against the server's `Date`, if it tells one. */
export function retryAfterOf(asked: string = '', date: string = ''): number | undefined {
  const now = Date.parse(date) || systemClock.wallTime();
  const ms = /^\d+(\.\d+)?$/.test(asked) ? Number(asked) * 1000 : Date.parse(asked) - now;
  return ms > 0 ? Math.min(ms, MAX_RETRY_AFTER_MS) : undefined;
}

/** The backoff, on top of any wait that the service has asked for. */
export function delayAfter(failure: unknown, attempt: number, retry: RetryOptions, clock?: Clock): number {
  return (failure instanceof RxhubError ? failure.retryAfterMs : 0) + backoffMs(attempt, retry, clock);
}

/** Says when to try again after failed attempt number `attempt`, or throws what ends the run. */
export function judge(
  failure: unknown,
  attempt: number,
  retry: RetryOptions,
  hasSucceeded: boolean,
  clock: Clock = systemClock,
): Setback {
  if (!isRetryable(failure, hasSucceeded)) throw failure;
  const problem = messageOf(failure);
  const error = failure instanceof RxhubError && failure.code === 'callback-failed' ? failure.cause : failure;
  if (attempt >= (retry.maxAttempts ?? Number.POSITIVE_INFINITY)) {
    const details = { setting: 'retry.maxAttempts', cause: error };
    throw new RxhubError('retries-exhausted', `Gave up after attempt ${attempt}: ${problem}`, details);
  }
  return { attempt, delayMs: delayAfter(failure, attempt, retry, clock), error, problem };
}

export interface Persistence {
  readonly retry?: RetryOptions | undefined;
  readonly signal: AbortSignal;
  readonly clock?: Clock | undefined;
  /** Whether this failure, if it is one of access, is weather and not a mistake in the settings. */
  hasSucceeded(failure: unknown): boolean;
  onSetback(setback: Setback): void;
}

/** Runs `task` until it succeeds. Rejects when it must not be retried, and when the signal aborts. */
export async function persist<R>(task: () => Promise<R>, persistence: Persistence): Promise<R> {
  const { retry = {}, signal, clock = systemClock } = persistence;
  for (let attempt = 1; ; attempt++) {
    signal.throwIfAborted();
    try {
      return await task();
    } catch (error) {
      signal.throwIfAborted();
      const setback = judge(error, attempt, retry, persistence.hasSucceeded(error), clock);
      persistence.onSetback(setback);
      await sleep(clock, setback.delayMs, signal);
    }
  }
}
