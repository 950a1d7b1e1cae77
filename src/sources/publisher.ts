import { AsyncResource } from 'node:async_hooks';
import { z } from 'zod';
import type { LifecycleEvent } from '../engine/lifecycle.js';
import { type SourceOptions, sourceShape } from '../engine/options.js';
import type { Run } from '../engine/run.js';
import type { SendOptions } from '../engine/sending/sender.js';
import { nameOf, type Sink, sinkSchema } from '../engine/sending/sink.js';
import type { Source } from '../engine/source.js';
import type { Holder, Outcome, SourceEvent } from '../engine/tracking/delivery.js';
import { type BatchWindowOptions, batchWindow, batchWindowShape } from '../operators/batch-window.js';
import { groupByKey } from '../operators/group-by-key.js';
import { sendBatches, sendShape } from '../operators/send-batches.js';
import { Deferred } from '../support/deferred.js';
import { hasCode, RxhubError } from '../support/errors.js';
import { type KeyValue, toKey } from '../support/key.js';
import { type Linked, LinkedList } from '../support/linked-list.js';
import { implementing, parseOptions } from '../support/options.js';
import { localEndpoint, sourceAt } from './create.js';
import { ValueEvent } from './from-values.js';
import { PacedReader } from './local-reader.js';

type BudgetOptions = Pick<SourceOptions, 'maxBufferBytes' | 'budget' | 'drainTimeoutMs' | 'logger' | 'tags'>;

export interface PublisherOptions extends BudgetOptions, BatchWindowOptions, SendOptions {
  /** What logs and metrics call it. Default `publisher`. */
  readonly name?: string | undefined;
  /** The longest that a value waits for others to join it. Default 5. */
  readonly lingerMs?: number | undefined;
}

export interface SendCallOptions {
  readonly key?: KeyValue;
  /** Ends the wait, with its reason. Unless the value was still waiting for the budget, it may yet be stored. */
  readonly signal?: AbortSignal | undefined;
}

export interface Publisher<T> extends Pick<Source<T>, 'events' | 'snapshot'> {
  /**
   * Resolves when the value is durable. It rejects with `record-rejected` if the sink refuses this value, and with the
   * sink's error if that cannot be retried. Values with one key are stored in the order of the calls; an empty key is
   * none. The value is not copied, so do not change it meanwhile.
   */
  send(value: T, options?: SendCallOptions): Promise<void>;
  /** Waits for every `send` so far, and closes the sink. A refusal that a `send` has told of does not fail it. */
  close(): Promise<void>;
}

const OWNER = 'publisher';

const schema: z.ZodType<PublisherOptions> = z
  .strictObject(sourceShape)
  .pick({ maxBufferBytes: true, budget: true, drainTimeoutMs: true, logger: true, tags: true })
  .extend({ ...batchWindowShape, ...sendShape, name: z.string().min(1).optional() });

const sendSchema = z.strictObject({
  key: z.custom<KeyValue>().optional(),
  signal: implementing<AbortSignal>('an AbortSignal', 'throwIfAborted').optional(),
});

/**
 * For a service that must know that one event was stored. All calls go through one pipeline, and so share its
 * connection, batches, retries and budget. It connects at the first `send`, and keeps the process alive until `close`.
 *
 * @example
 * const orders = publisher<Order>(toEventHubs({ connectionString, eventHub: 'orders' }));
 * await orders.send(order, { key: order.customerId });
 */
export function publisher<T>(sink: Sink<T>, options: PublisherOptions = {}): Publisher<T> {
  parseOptions(OWNER, sinkSchema(), sink);
  const checked = parseOptions(OWNER, schema, options);
  const {
    name = OWNER,
    maxEvents,
    maxBytes,
    lingerMs = 5,
    timeoutMs,
    concurrency,
    retry,
    propagate,
    ...rest
  } = checked;
  let outbox: Outbox<T> | undefined;
  let closed: Promise<void> | undefined;
  let running: Promise<void> | undefined;
  let index = 0;

  const createReader = (run: Run<T>): PacedReader<T> => (outbox as Outbox<T>).readerFor(run);
  const manner = { isHot: true, isOutput: true };
  const source = sourceAt(localEndpoint(name), { ...rest, onReject: 'report' }, createReader, manner);
  const receipts = source.pipe(
    groupByKey((_value, { key }) => key),
    batchWindow({ maxEvents, maxBytes, lingerMs }),
    sendBatches(sink, { timeoutMs, concurrency, retry, propagate }),
  );
  source.events.subscribe((event) => event.type === 'rejected' && outbox?.refuse(event, nameOf(sink)));

  // A failure ends only this run: the next `send` begins another, so that a service outlives a withdrawn key.
  // Bound, or all later sends would run in the async context, and the trace, of the request that came first.
  const open = AsyncResource.bind((): Outbox<T> => {
    const opened = new Outbox<T>();
    const ended = new Deferred();
    const error = (failure: unknown): void => {
      outbox = undefined;
      const isTold = opened.fail(failure) && !hasCode(failure, 'drain-timeout');
      if (closed && !isTold) ended.reject(failure);
      else ended.resolve();
    };
    outbox = opened;
    running = ended.promise;
    receipts.subscribe({ error, complete: ended.resolve });
    return opened;
  });

  return {
    events: source.events,
    snapshot: source.snapshot,
    send(value, sendOptions = {}) {
      try {
        const { key, signal } = hasOnlyKey(sendOptions) ? sendOptions : parseOptions('send', sendSchema, sendOptions);
        const partitionKey = toKey(key);
        signal?.throwIfAborted();
        if (closed) throw new RxhubError('publisher-closed', `${name} is closed, and takes no more.`);
        const opened = outbox ?? open();
        return opened.add(new Call(opened, name, value, index++, partitionKey), signal);
      } catch (error) {
        return Promise.reject(error);
      }
    },
    close() {
      closed ??= running ?? Promise.resolve();
      outbox?.close();
      return closed;
    },
  };
}

/** The usual options, which `toKey` checks. The schema would take a quarter of a send. */
function hasOnlyKey(options: SendCallOptions): boolean {
  for (const name in options) if (name !== 'key') return false;
  return options?.constructor === Object;
}

/** One `send`. It holds its own record, and so hears when that is delivered. */
class Call<T> extends Deferred implements Holder, Linked<Call<T>> {
  readonly event: SourceEvent<T>;
  earlier: Call<T> | undefined = undefined;
  later: Call<T> | undefined = undefined;

  constructor(
    private readonly outbox: Outbox<T>,
    source: string,
    value: T,
    index: number,
    key: string | undefined,
  ) {
    super();
    this.event = new ValueEvent(source, value, index, key, this);
  }

  hold(): void {}

  release(outcome: Outcome): void {
    this.outbox.settled(this, outcome);
  }
}

/** The calls of one run that have no answer yet. */
class Outbox<T> {
  readonly #calls: LinkedList<Call<T>> = new LinkedList();
  /** From this one on, the budget has had no room for them so far. */
  #firstWaiting: Call<T> | undefined;
  /** By sequence number. The reason comes just after the outcome. */
  readonly #refused: Map<number, Call<T>> = new Map();
  #wake: (() => void) | undefined;
  #run: Run<T> | undefined;

  add(call: Call<T>, signal: AbortSignal | undefined): Promise<void> {
    this.#calls.push(call);
    this.#firstWaiting ??= call;
    this.wake();
    if (!signal) return call.promise;
    const giveUp = (): void => this.#take(call)?.reject(signal.reason);
    signal.addEventListener('abort', giveUp);
    return call.promise.finally(() => signal.removeEventListener('abort', giveUp));
  }

  readerFor(run: Run<T>): PacedReader<T> {
    this.#run = run;
    return new OutboxReader(run, this);
  }

  /** The first that waits for the budget, which then no longer does. */
  nextEvent(): SourceEvent<T> | undefined {
    const call = this.#firstWaiting;
    this.#firstWaiting = call?.later;
    return call?.event;
  }

  sleep(): Promise<void> {
    return new Promise((wake) => (this.#wake = wake));
  }

  wake(): void {
    this.#wake?.();
    this.#wake = undefined;
  }

  settled(call: Call<T>, outcome: Outcome): void {
    if (outcome === 'delivered') this.#take(call)?.resolve();
    else if (outcome === 'rejected') this.#refused.set(call.event.sequenceNumber, call);
  }

  refuse({ origin, reason, cause }: Extract<LifecycleEvent, { type: 'rejected' }>, by: string): void {
    const call = this.#refused.get(origin.sequenceNumber);
    if (!call) return;
    this.#refused.delete(origin.sequenceNumber);
    this.#take(call)?.reject(new RxhubError('record-rejected', `The value was refused by ${by}: ${reason}`, { cause }));
  }

  /** Returns whether any caller was waiting to hear. */
  fail(error: unknown): boolean {
    for (let call = this.#calls.first; call; call = call.later) call.reject(error);
    return this.#calls.first !== undefined;
  }

  /** As the end of an input, which may take any time while values keep settling. */
  close(): void {
    this.#run?.tell({ type: 'inputEnded' });
  }

  /** For whoever answers it. Undefined if another has. */
  #take(call: Call<T>): Call<T> | undefined {
    if (call === this.#firstWaiting) this.#firstWaiting = call.later;
    return this.#calls.remove(call) ? call : undefined;
  }
}

class OutboxReader<T> extends PacedReader<T> {
  constructor(
    run: Run<T>,
    private readonly outbox: Outbox<T>,
  ) {
    super(run, { readsAhead: true });
  }

  protected override async pull(signal: AbortSignal): Promise<void> {
    const { run, outbox } = this;
    signal.addEventListener('abort', () => outbox.wake());
    while (!run.isStopped) {
      const event = outbox.nextEvent();
      if (event) {
        this.admit(event);
        if (this.mustWait) await this.waitForTurn();
      } else if (signal.aborted) return;
      else await outbox.sleep();
    }
  }
}
