import { ReceivedBatch } from '../core/account.js';
import type { SourceEvent } from '../core/delivery.js';
import { LocalReader } from './local-reader.js';
import type { Run } from './run.js';
import { createSource, localEndpoint, type Source } from './source.js';
import type { SourceOptions } from './source-options.js';

/** Called for each subscription. Each array is read whole, so keep it small. The signal aborts when reading stops. */
export type Read<T> = (signal: AbortSignal) => AsyncIterable<readonly SourceEvent<T>[]>;

type Failure = { readonly error: unknown };

/** A source that asks for more only while the budget has room. `options` are checked already. */
export function pullSource<T>(name: string, options: SourceOptions, read: Read<T>): Source<T> {
  return createSource(localEndpoint(name), options, (run) => new PullReader(run, read));
}

/**
 * For a `read` that has taken more from its input than it has given. When the signal aborts it must give the rest and
 * end, without waiting for further input. A drain waits for that.
 */
export function drainingSource<T>(name: string, options: SourceOptions, read: Read<T>): Source<T> {
  return createSource(localEndpoint(name), options, (run) => new DrainingReader(run, read));
}

class PullReader<T> extends LocalReader<T> {
  readonly #read: Read<T>;
  readonly #stopping: AbortController = new AbortController();
  #pulled: Iterable<SourceEvent<T>> = [];

  constructor(run: Run<T>, read: Read<T>) {
    super(run);
    this.#read = read;
  }

  override start(): void {
    this.#pull().then(
      () => this.ended(),
      (error: unknown) => this.ended({ error }),
    );
  }

  /** What was pulled is nowhere else, so a drain takes it in without waiting for room. */
  override stop(): void {
    this.#stopping.abort();
    for (const event of this.#pulled) this.admit(event);
  }

  protected get wantsMore(): boolean {
    return this.run.isReading;
  }

  protected ended(failure?: Failure): void {
    this.run.finish(failure);
  }

  async #pull(): Promise<void> {
    const { run, intake } = this;
    for await (const events of this.#read(this.#stopping.signal)) {
      this.#pulled = events.values();
      for (const event of this.#pulled) {
        this.admit(event);
        if (run.isReading && (intake.isBatchFull || !intake.hasRoom)) await this.#waitForTurn();
      }
      if (!this.wantsMore) return;
    }
  }

  /** Lets I/O and timers run, which an input that is always ready would starve. */
  async #waitForTurn(): Promise<void> {
    const { run, intake } = this;
    intake.seal();
    await new Promise<void>((resume) => run.budget.nextTurn(resume));
    while (run.isReading && !intake.hasRoom) await new Promise<void>((resume) => intake.awaitRoom(resume));
  }
}

class DrainingReader<T> extends PullReader<T> {
  #hasEnded = false;
  #failure: Failure | undefined;
  /** An empty batch, which keeps the drain from finding everything settled while the rest is on its way. */
  #placeholder: ReceivedBatch | undefined;

  override stop(): void {
    super.stop();
    if (this.#hasEnded || !this.run.isDraining) return;
    this.#placeholder = new ReceivedBatch(this.intake.account, noEvent(this.run.name));
  }

  /** The run takes no failure once it is draining. */
  async commit(): Promise<void> {
    if (this.#placeholder && this.#failure) throw this.#failure.error;
  }

  protected override get wantsMore(): boolean {
    return this.run.state !== 'stopped';
  }

  protected override ended(failure?: Failure): void {
    this.#hasEnded = true;
    this.#failure = failure;
    this.#placeholder?.release();
    super.ended(failure);
  }
}

function noEvent(hub: string): SourceEvent<undefined> {
  const place = { hub, partitionId: '0', offset: '-1', sequenceNumber: -1, enqueuedTime: new Date() };
  return { ...place, value: undefined, byteLength: 0, partitionKey: undefined, properties: {}, systemProperties: {} };
}
