import type { Failure, Run } from '../engine/run.js';
import { createSource, type Source } from '../engine/source.js';
import type { SourceOptions } from '../engine/source-options.js';
import type { SourceEvent } from '../engine/tracking/delivery.js';
import type { Endpoint } from '../telemetry/conventions.js';
import { LocalReader } from './local-reader.js';

/** Called for each subscription. Each array is read whole, so keep it small. The signal aborts when reading stops. */
export type Read<T> = (signal: AbortSignal) => AsyncIterable<readonly SourceEvent<T>[]>;

/** A source that asks for more only while the budget has room. `options` are checked already. */
export function pullSource<T>(endpoint: Endpoint, options: SourceOptions, read: Read<T>): Source<T> {
  return createSource(endpoint, options, (run) => new PullReader(run, read));
}

/**
 * For a `read` that has taken more from its input than it has given. When the signal aborts it must give the rest and
 * end, without waiting for further input. A drain waits for that.
 */
export function drainingSource<T>(endpoint: Endpoint, options: SourceOptions, read: Read<T>): Source<T> {
  return createSource(endpoint, options, (run) => new DrainingReader(run, read));
}

class PullReader<T> extends LocalReader<T> {
  /** Resolves when the input has ended, with the failure that ended it. */
  protected ended: Promise<Failure | undefined> | undefined;
  readonly #read: Read<T>;
  readonly #stopping: AbortController = new AbortController();
  #pulled: Iterable<SourceEvent<T>> = [];

  constructor(run: Run<T>, read: Read<T>) {
    super(run);
    this.#read = read;
  }

  override start(): void {
    this.ended = this.#pull().then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
    void this.ended.then((failure) => this.run.finish(failure));
  }

  /** What was pulled is nowhere else, so a drain takes it in without waiting for room. */
  override stop(): void {
    this.#stopping.abort();
    for (const event of this.#pulled) this.admit(event);
  }

  protected get wantsMore(): boolean {
    return this.run.isReading;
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
  get rest(): Promise<Failure | undefined> | undefined {
    return this.ended;
  }

  protected override get wantsMore(): boolean {
    return this.run.state !== 'stopped';
  }
}
