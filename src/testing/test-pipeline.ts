import { isObservable, type Observable } from 'rxjs';
import { z } from 'zod';
import { RecordBatch } from '../engine/sending/batch.js';
import type { Source, StateReader } from '../engine/source.js';
import type { Snapshot } from '../engine/status.js';
import type { Batch, Delivery } from '../engine/tracking/delivery.js';
import { TrackedRecord } from '../engine/tracking/record.js';
import type { Payload } from '../records/payload.js';
import { sourceAt } from '../sources/create.js';
import { Journal } from '../stores/state/journal.js';
import { memoryBackend } from '../stores/state/memory-backend.js';
import { systemClock } from '../support/clock.js';
import { RxhubError } from '../support/errors.js';
import { callback, parseOptions } from '../support/options.js';
import { Turns } from '../support/turns.js';
import { type TestEvent, type TestSourceOptions, testEndpoint, testSourceSchema, toHubEvent } from './from-events.js';
import { type KeptLog, KeptLogReader } from './kept-log.js';

export type TestPipelineOptions = Omit<TestSourceOptions, 'drainOn' | 'stopAfterEvents'>;

type Build<O> = (source: Source<Payload>) => Observable<O>;

/** With no last step, the records' values. Otherwise what that step emits. */
type Output<O> = O extends Delivery<infer V> | Batch<infer V> ? V : O;

const schema: z.ZodType<TestPipelineOptions> = testSourceSchema.omit({ drainOn: true, stopAfterEvents: true });

const eventSchema = z.object(
  {
    body: z.custom((body) => body !== undefined, 'is missing. Write send({ body: record })'),
    enqueuedTime: z.date().optional(),
  },
  'expected an event, such as { body: record }. Spread a list: send(...events)',
);

/** So that the cause of a run that hangs is logged before a test runner gives up on it. */
const STALL_TIMEOUT_MS = 2000;

const USE_THE_SOURCE = 'Write testPipeline((source) => source.pipe(…)).';

/**
 * Drives a stateful pipeline with no socket, on a clock that starts at 1970 and that only you move. Each call is one
 * short run, which loads the stored state, works, and commits. So nothing is left running, and there is nothing to close.
 *
 * @example
 * const pipeline = testPipeline((source) => source.pipe(groupByKey('$.device'), silence));
 * await pipeline.send({ body: { device: 'kiln' } });
 * assert.deepEqual(await pipeline.advanceBy(120_000), ['kiln is silent']);
 */
export function testPipeline<O>(build: Build<O>, options: TestPipelineOptions = {}): TestPipeline<O> {
  return new TestPipeline(build, parseOptions('testPipeline', schema, options));
}

/** Each of its runs resolves to the outputs of that run, or rejects with the pipeline's error. */
export class TestPipeline<O> {
  readonly #log: KeptLog = {
    events: [],
    store: new Journal(memoryBackend(), systemClock),
    time: 0,
    losesCommits: false,
  };
  readonly #turns: Turns = new Turns();
  readonly #eventHub: string;
  readonly #source: Source<Payload>;
  #build: Build<O>;
  #outputs: Observable<O>;
  #closed: Promise<void> | undefined;

  /** @internal */
  constructor(
    build: Build<O>,
    { eventHub = 'test', stallTimeoutMs = STALL_TIMEOUT_MS, ...options }: TestPipelineOptions,
  ) {
    parseOptions('testPipeline', callback(), build);
    this.#eventHub = eventHub;
    this.#source = sourceAt<Payload>(testEndpoint(eventHub), { ...options, stallTimeoutMs }, (run) => {
      this.#closed = run.closed.promise;
      return new KeptLogReader(run, this.#log);
    });
    this.#build = build;
    this.#outputs = this.#built();
  }

  /** An event is enqueued at the clock's time, unless it has its own `enqueuedTime`. A later one moves the clock. */
  send(...events: readonly TestEvent[]): Promise<Output<O>[]> {
    return this.#runAfter(() => this.#append(events));
  }

  /** Sends, and dies after the outputs are delivered but before the commit. The next run reads these events again. */
  sendAndCrash(...events: readonly TestEvent[]): Promise<Output<O>[]> {
    return this.#runAfter(() => {
      this.#append(events);
      this.#log.losesCommits = true;
    });
  }

  /** Timers that are due by then fire, and windows close. */
  advanceBy(ms: number): Promise<Output<O>[]> {
    return this.#runAfter(() => {
      this.#log.time += parseOptions('advanceBy', z.int().min(0), ms);
    });
  }

  advanceTo(time: Date): Promise<Output<O>[]> {
    return this.#runAfter(() => {
      const notPast = z.date().min(new Date(this.#log.time), 'expected a time that the clock has not passed');
      this.#log.time = parseOptions('advanceTo', notPast, time).getTime();
    });
  }

  /** Builds the pipeline anew, or another in its place, and gives it the stored state. */
  restart(build?: Build<O>): Promise<Output<O>[]> {
    return this.#runAfter(() => {
      this.#build = build ?? this.#build;
      this.#outputs = this.#built();
    });
  }

  /** As the last run left it. */
  state<S = unknown>(name: string): StateReader<S> {
    return this.#source.state(name);
  }

  snapshot(): Snapshot {
    return this.#source.snapshot();
  }

  #built(): Observable<O> {
    const outputs = this.#build(this.#source);
    if (isObservable(outputs)) return outputs;
    throw new RxhubError('invalid-option', 'testPipeline: its function returned no pipeline.', {
      cure: USE_THE_SOURCE,
    });
  }

  #append(events: readonly TestEvent[]): void {
    const log = this.#log;
    for (const event of events) parseOptions('send', eventSchema, event);
    for (const { enqueuedTime = new Date(log.time), ...event } of events) {
      log.events.push(toHubEvent({ ...event, enqueuedTime }, this.#eventHub, log.events.length));
      log.time = Math.max(log.time, enqueuedTime.getTime());
    }
  }

  #runAfter(change: () => void): Promise<Output<O>[]> {
    return this.#turns.take(async () => {
      const outputs: unknown[] = [];
      this.#log.losesCommits = false;
      this.#closed = undefined;
      change();
      await this.#outputs.forEach((output) => void outputs.push(...take(output))).finally(() => this.#closed);
      if (this.#closed) return outputs as Output<O>[];
      const problem = 'testPipeline: the pipeline does not read the source that it is given.';
      throw new RxhubError('invalid-option', problem, { cure: USE_THE_SOURCE });
    });
  }
}

/** Stands in for a last step, where there is none. */
function take(output: unknown): readonly unknown[] {
  if (!(output instanceof TrackedRecord || output instanceof RecordBatch)) return [output];
  const values = output instanceof RecordBatch ? output.values : [output.value];
  output.ack();
  return values;
}
