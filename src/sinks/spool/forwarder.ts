import { EventEmitter, once } from 'node:events';
import { join } from 'node:path';
import { type Carried, type Refusal, StandIn } from '../../engine/sending/batch.js';
import { bytesToKeep, DeadLetter } from '../../engine/sending/dead-letter.js';
import { nameOf } from '../../engine/sending/sink.js';
import { describeOrigin } from '../../engine/tracking/delivery.js';
import { NULL_BODY } from '../../records/payload.js';
import { messageOf, RxhubError } from '../../support/errors.js';
import { persist } from '../../support/retry.js';
import { InnerSink } from '../inner-sink.js';
import { toFile } from '../to-file.js';
import { type DiskQueue, diskFailure } from './disk-queue.js';
import { readFormat1 } from './format-1.js';
import { readFormat2 } from './format-2.js';
import type { SpoolSettings } from './options.js';

const REJECTED_FILE = 'rejected.ndjson';

type ForwarderState =
  | { readonly name: 'idle' | 'replaying' }
  | { readonly name: 'backing-off'; readonly problem: string }
  | { readonly name: 'failed'; readonly error: unknown };

type OnRefused<V> = (record: Carried<V>, refusal: Refusal) => void;

/** Replays the queue, oldest first. A frame leaves it only when all its records are delivered or dead-lettered. */
export class Forwarder<T> {
  state: ForwarderState = { name: 'idle' };
  /** Records that have left the queue. */
  delivered = 0;
  rejected = 0;
  readonly #ending = new AbortController();
  readonly #deadLetters: InnerSink<DeadLetter>;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #replay: Promise<void> = Promise.resolve();

  constructor(
    private readonly queue: DiskQueue,
    private readonly inner: InnerSink<T>,
    private readonly settings: SpoolSettings,
  ) {
    const sink = settings.deadLetter ?? toFile(join(settings.path, REJECTED_FILE));
    this.#deadLetters = new InnerSink<DeadLetter>(sink, settings, { isPrivate: true });
  }

  /** Call when the queue may have something new. */
  wake(): void {
    if (this.state.name !== 'idle' || this.queue.isEmpty) return;
    this.state = { name: 'replaying' };
    this.#replay = this.#run();
  }

  /** Resolves when frames have left the queue, the state has changed, or the signal aborts. */
  async nextChange(signal: AbortSignal): Promise<void> {
    await once(this.#changes, 'change', { signal }).catch(() => {});
  }

  async stop(): Promise<void> {
    this.#ending.abort();
    await this.#replay;
    await this.#deadLetters.close();
  }

  async #run(): Promise<void> {
    const { logger, path } = this.settings;
    try {
      while (!this.queue.isEmpty) await this.#forwardFront();
      this.#enter({ name: 'idle' });
      logger.info({ path }, `The queue in ${path} is empty, so batches go straight to the sink again.`);
    } catch (error) {
      if (this.#ending.signal.aborted) return;
      this.#enter({ name: 'failed', error });
      logger.error({ path }, `Replay from ${path} has stopped, and its records stay there. ${messageOf(error)}`);
    }
  }

  async #forwardFront(): Promise<void> {
    const front = await this.#onDisk(() => this.queue.front(this.settings.maxEvents));
    const frames = front.frames.map(({ format, content }) => (format === 1 ? readFormat1 : readFormat2)<T>(content));
    const records = ([] as Carried<T>[]).concat(...frames);
    const letters: DeadLetter[] = [];
    await this.#deliver(this.inner, records, (record, { reason, by: rejectedBy = nameOf(this.inner.sink) }) => {
      const { value, event, origin } = record;
      const body = { bytes: bytesToKeep(value), isPart: event?.value !== value, isNull: value === NULL_BODY };
      letters.push(new DeadLetter({ ...record, origin, ...body, reason, rejectedBy }));
    });
    if (letters.length > 0) await this.#post(letters);
    await this.#onDisk(() => this.queue.remove(front));
    this.delivered += records.length - letters.length;
    this.rejected += letters.length;
    this.#enter({ name: 'replaying' });
  }

  /** Their source has long counted these records as delivered, so its own dead-letter sink cannot have them. */
  async #post(letters: readonly DeadLetter[]): Promise<void> {
    const tooLarge = await this.#write(letters);
    const [refused] = await this.#write(tooLarge.map((letter) => letter.withoutBytes()));
    if (refused) {
      const problem = `The deadLetter sink refused ${describeOrigin(refused.origin)}, even without its bytes.`;
      throw new RxhubError('dead-letter-refused', problem, { setting: 'deadLetter' });
    }
    const { logger, path, deadLetter } = this.settings;
    const place = deadLetter ? 'the deadLetter sink' : join(path, REJECTED_FILE);
    const [{ origin, reason }] = letters as [DeadLetter];
    logger.error(
      { code: 'spool-rejected', path, count: letters.length },
      `The sink rejected ${letters.length} of the stored records; they are in ${place}. The first is ${describeOrigin(origin)}: ${reason}`,
    );
  }

  /** Gives the letters that were refused. */
  async #write(letters: readonly DeadLetter[]): Promise<DeadLetter[]> {
    const refused: DeadLetter[] = [];
    const records = letters.map((value) => ({ value, key: undefined, origin: value.origin }));
    await this.#deliver(this.#deadLetters, records, ({ value }) => refused.push(value));
    return refused;
  }

  async #deliver<V>(inner: InnerSink<V>, records: readonly Carried<V>[], onRefused: OnRefused<V>): Promise<void> {
    if (records.length === 0) return;
    const parcels = records.map(
      (record) => new StandIn(record, { settled: (refusal) => refusal && onRefused(record, refusal) }),
    );
    const unsettled = (): StandIn<V>[] => parcels.filter((parcel) => !parcel.isSettled);
    await this.#persist(() => inner.send(unsettled(), { signal: this.#ending.signal }), inner);
  }

  #onDisk<R>(task: () => Promise<R>): Promise<R> {
    const { path } = this.settings;
    return this.#persist(() => task().catch((error: unknown) => Promise.reject(diskFailure(path, error, 'weather'))));
  }

  /** @param inner The sink that the task sends to, if any. */
  #persist<R>(task: () => Promise<R>, inner?: { readonly hasSucceeded: boolean }): Promise<R> {
    const { logger, path, retry } = this.settings;
    return persist(task, {
      retry,
      signal: this.#ending.signal,
      hasSucceeded: () => inner?.hasSucceeded ?? true,
      onSetback: ({ attempt, delayMs, error, problem = messageOf(error) }) => {
        this.#enter({ name: 'backing-off', problem });
        // A long outage is logged ever more rarely: at attempts 1, 2, 4, 8 and so on.
        if (!Number.isInteger(Math.log2(attempt))) return;
        const { bytes } = this.queue;
        const message = `Attempt ${attempt} to replay from ${path} failed, with ${bytes} bytes there. ${problem}`;
        logger.warn({ path, attempt, delayMs, bytes }, message);
      },
    });
  }

  #enter(state: ForwarderState): void {
    this.state = state;
    this.#changes.emit('change');
  }
}
