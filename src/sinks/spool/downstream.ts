import { Attempts } from '../../engine/sending/attempts.js';
import { laneIn, type OpenContext, type SendContext, type Sink } from '../../engine/sending/sink.js';
import { SinkLease } from '../../engine/sending/sink-lease.js';
import { byLane } from '../lanes.js';
import { allOrGravest, type Leg, sendTo } from '../leg.js';
import type { SpoolSettings } from './options.js';

/** A sink behind the queue. It may be down from the start, so any send opens it if need be. */
export class Downstream<T> {
  readonly #lease: SinkLease;
  readonly #timeoutMs: number;
  readonly #concurrency: number;
  #isOpen = false;
  #hasSucceeded = false;

  constructor(
    readonly sink: Sink<T>,
    { timeoutMs, concurrency }: SpoolSettings,
    private readonly role: Pick<OpenContext, 'isPrivate'>,
  ) {
    this.#lease = new SinkLease(sink);
    this.#timeoutMs = timeoutMs;
    this.#concurrency = concurrency;
  }

  /** Whether a refused sign-in is weather, and not a mistake in the settings. */
  get hasSucceeded(): boolean {
    return this.#hasSucceeded;
  }

  async open(signal: AbortSignal): Promise<void> {
    if (this.#isOpen) return;
    await this.#under(signal, (attempts) => attempts.run((attempt) => this.#lease.open(attempt, this.role)));
    this.#isOpen = true;
    this.#hasSucceeded ||= this.sink.open !== undefined;
  }

  /** One try at the legs that are not settled, in the sink's own lanes. After a failure it begins no further lane. */
  async send(legs: readonly Leg<T>[], context: SendContext): Promise<void> {
    await this.open(context.signal);
    const pending = legs.filter((leg) => !leg.isSettled);
    const lanes = [...byLane(pending, (leg) => laneIn(this.sink, leg))].reverse();
    const work = async (attempts: Attempts): Promise<void> => {
      try {
        for (let next = lanes.pop(); next; next = lanes.pop()) {
          const [lane, records] = next;
          context.signal.throwIfAborted();
          await attempts.run((signal) => sendTo(this.sink, records, { ...context, signal, lane }));
          this.#hasSucceeded = true;
        }
      } finally {
        lanes.length = 0;
      }
    };
    const length = Math.min(this.#concurrency, lanes.length);
    await this.#under(context.signal, (attempts) => allOrGravest(Array.from({ length }, () => work(attempts))));
  }

  close(): Promise<void> {
    return this.#lease.release();
  }

  /** No attempt outlives the signal, or the task. */
  async #under(signal: AbortSignal, task: (attempts: Attempts) => Promise<void>): Promise<void> {
    signal.throwIfAborted();
    const attempts = new Attempts(this.#timeoutMs);
    const abort = (): void => attempts.abortAll();
    signal.addEventListener('abort', abort);
    try {
      await task(attempts);
    } finally {
      signal.removeEventListener('abort', abort);
      abort();
    }
  }
}
