import { setImmediate } from 'node:timers/promises';
import { isObservable, type Observable, Subscription, takeWhile } from 'rxjs';
import { z } from 'zod';
import { isThenable } from '../engine/callbacks.js';
import { type SourceOptions, sourceShape } from '../engine/options.js';
import type { Run } from '../engine/run.js';
import type { Source } from '../engine/source.js';
import type { Holder, SourceEvent } from '../engine/tracking/delivery.js';
import { RxhubError } from '../support/errors.js';
import { replaceable } from '../support/host.js';
import { callback, parseOptions } from '../support/options.js';
import { NO_PROPERTIES, type Properties } from '../support/properties.js';
import { memoryOf, sizeOf } from '../support/size.js';
import { localEndpoint, sourceAt } from './create.js';
import { LocalReader, PacedReader } from './local-reader.js';
import { inTurn, type OnSettled } from './settled-values.js';

export interface ValuesOptions<T = unknown> extends SourceOptions {
  /** Stands for the hub's name in origins, logs and metrics. Default `values`. */
  readonly name?: string | undefined;
  /** An Observable cannot be slowed. Past the budget the source delivers what it has and errors, or drops and counts. */
  readonly onOverflow?: 'error' | 'drop' | undefined;
  /**
   * Your checkpoint: move a cursor here, or acknowledge messages. It is given each value once, in order, when that and
   * all before it are delivered, dropped by a step or kept as dead letters. Calls come one at a time, and a drain waits
   * for the last. As with a hub, a rejected value halts a run that has no `deadLetter`.
   */
  readonly onSettled?: OnSettled<T> | undefined;
}

export type Values<T> = Iterable<T> | AsyncIterable<T> | Observable<T>;

type Pulled<T> = Iterable<T> | AsyncIterable<T>;

const schema: z.ZodType<ValuesOptions> = z.strictObject({
  ...sourceShape,
  name: z.string().min(1).optional(),
  onOverflow: z.enum(['error', 'drop']).optional(),
  onSettled: callback<OnSettled<unknown>>().optional(),
});

const valuesSchema: z.ZodType = z.custom(
  (values) => isObservable(values) || Symbol.iterator in Object(values) || Symbol.asyncIterator in Object(values),
  'expected an iterable, an async iterable or an Observable',
);

/**
 * Makes records of your own values. An iterable is pulled only while the budget has room.
 *
 * @example fromValues(orders$).pipe(groupByKey('$.customerId'), sendBatches(toEventHubs({ connectionString })))
 */
export function fromValues<T>(values: Values<T>, options: ValuesOptions<NoInfer<T>> = {}): Source<T> {
  return replaceable('fromValues', readValues<T>, values, options);
}

function readValues<T>(values: Values<T>, options: ValuesOptions<T>): Source<T> {
  parseOptions('fromValues', valuesSchema, values);
  const {
    name = 'values',
    onOverflow = 'error',
    onSettled: given,
    ...common
  } = parseOptions('fromValues', schema, options);
  const onSettled = given && inTurn(given);
  const readBy = (createReader: (run: Run<T>) => LocalReader<T>): Source<T> =>
    sourceAt(localEndpoint(name), common, createReader, { isHot: isObservable(values), canResume: !!onSettled });
  if (isObservable(values)) return readBy((run) => new PushReader(run, values, onOverflow, onSettled));
  let isSpent = false;
  const take = (): Pulled<T> | undefined => {
    if (isSpent) return undefined;
    isSpent = 'next' in Object(values);
    return values;
  };
  return readBy((run) => new IterableReader(run, take, onSettled));
}

/** To complete with nothing would let `retry()` hide the error, and what was lost with it. */
function inputSpent(name: string): RxhubError {
  return new RxhubError('input-spent', `The iterator behind ${name} can be read only once, and has been.`, {
    cure: 'To subscribe again, make it anew: defer(() => fromValues(generate())).',
  });
}

/** `for await` closes its iterator only between values, and the next value may never come. */
function closedOn<T>(signal: AbortSignal, values: AsyncIterable<T>): AsyncIterable<T> {
  const iterator = values[Symbol.asyncIterator]();
  const close = async (): Promise<unknown> => iterator.return?.();
  signal.addEventListener('abort', () => void close().catch(() => {}));
  return { [Symbol.asyncIterator]: () => ({ next: () => iterator.next() }) };
}

/** Few steps ask for its offset or its time, and to make those would cost more than all the rest. */
export class ValueEvent<T> implements SourceEvent<T> {
  readonly byteLength: number;
  readonly #madeAt: number = Date.now();

  constructor(
    readonly hub: string,
    readonly value: T,
    readonly sequenceNumber: number,
    readonly partitionKey: string | undefined = undefined,
    readonly holder: Holder | undefined = undefined,
  ) {
    this.byteLength = memoryOf(value, sizeOf(value));
  }

  get partitionId(): string {
    return '0';
  }

  get offset(): string {
    return String(this.sequenceNumber);
  }

  get enqueuedTime(): Date {
    return new Date(this.#madeAt);
  }

  get properties(): Properties {
    return NO_PROPERTIES;
  }

  get systemProperties(): Properties {
    return NO_PROPERTIES;
  }
}

class IterableReader<T> extends PacedReader<T> {
  #index: number = 0;

  /** @param take Gives nothing if the input is spent. */
  constructor(
    run: Run<T>,
    private readonly take: () => Pulled<T> | undefined,
    onSettled: OnSettled<T> | undefined,
  ) {
    super(run, { onSettled });
  }

  protected override async pull(signal: AbortSignal): Promise<void> {
    const values = this.take();
    // After a turn, or a `retry()` would keep the event loop for ever.
    if (values === undefined) throw await setImmediate(inputSpent(this.run.name));
    const isAsync = Symbol.asyncIterator in Object(values);
    await (isAsync
      ? this.#pullAsync(closedOn(signal, values as AsyncIterable<T>))
      : this.#pullSync(values as Iterable<T>));
  }

  async #pullAsync(values: AsyncIterable<T>): Promise<void> {
    for await (const value of values) {
      this.#admitValue(value);
      if (this.mustWait) await this.waitForTurn();
      if (!this.run.isReading) return;
    }
  }

  /** As `for await`, but values that are ready come in one burst, and so share batches. */
  async #pullSync(values: Iterable<T>): Promise<void> {
    for (const value of values) {
      // The first waits too, so that none is emitted inside `subscribe`.
      this.#admitValue(this.#index === 0 || isThenable(value) ? await value : value);
      if (this.mustWait) await this.waitForTurn();
      if (!this.run.isReading) return;
    }
  }

  #admitValue(value: T): void {
    this.admit(new ValueEvent(this.run.name, value, this.#index++));
  }
}

class PushReader<T> extends LocalReader<T> {
  readonly #subscription: Subscription = new Subscription();
  #index: number = 0;
  #hasDropped: boolean = false;

  constructor(
    run: Run<T>,
    private readonly values: Observable<T>,
    private readonly onOverflow: 'error' | 'drop',
    onSettled: OnSettled<T> | undefined,
  ) {
    super(run, { isHot: true, onSettled });
  }

  override start(): void {
    // takeWhile, so that an endless synchronous Observable stops too.
    const values = this.values.pipe(takeWhile(() => this.run.isReading));
    const subscription = values.subscribe({
      next: (value) => this.#push(value),
      error: (error: unknown) => this.run.tell({ type: 'inputEnded', failure: { error } }),
      complete: () => this.run.tell({ type: 'inputEnded' }),
    });
    this.#subscription.add(subscription);
  }

  protected override async stopReading(): Promise<undefined> {
    this.#subscription.unsubscribe();
  }

  #push(value: T): void {
    const { run, tenure } = this;
    const index = this.#index++;
    // Settled records are freed only with their chunk.
    if (!run.budget.admits(tenure)) tenure.seal();
    if (run.budget.admits(tenure)) this.admit(new ValueEvent(run.name, value, index));
    else this.#overflow();
  }

  #overflow(): void {
    const { run, tenure } = this;
    const problem = `The Observable given to fromValues has outrun the budget of ${run.budget.limitBytes} bytes.`;
    if (this.onOverflow === 'error') {
      const cure = "Raise maxBufferBytes, give an async iterable, which can be slowed, or set onOverflow: 'drop'.";
      const error = new RxhubError('buffer-overflow', problem, { setting: 'maxBufferBytes', cure });
      run.tell({ type: 'inputEnded', failure: { error } });
      return;
    }
    tenure.countMade();
    tenure.countSettled('overflow');
    run.flush('pressure');
    if (!this.#hasDropped) run.logger.warn({ source: run.name }, `${problem} Values are being dropped, and counted.`);
    this.#hasDropped = true;
  }
}
