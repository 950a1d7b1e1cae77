import type { SourceEvent } from '../core/delivery.js';
import { LocalReader } from './local-reader.js';
import type { Run } from './run.js';
import { createSource, localEndpoint, type Source } from './source.js';
import type { SourceOptions } from './source-options.js';

/** Called for each subscription. Each array is read whole, so keep it small. The signal aborts when reading stops. */
export type Read<T> = (signal: AbortSignal) => AsyncIterable<readonly SourceEvent<T>[]>;

/** A source that asks for more only while the budget has room. `options` are checked already. */
export function pullSource<T>(name: string, options: SourceOptions, read: Read<T>): Source<T> {
  return createSource(localEndpoint(name), options, (run) => new PullReader(run, read));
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
      () => this.run.finish(),
      (error: unknown) => this.run.finish({ error }),
    );
  }

  /** What was pulled is nowhere else, so a drain takes it in without waiting for room. */
  override stop(): void {
    this.#stopping.abort();
    for (const event of this.#pulled) this.admit(event);
  }

  async #pull(): Promise<void> {
    const { run, intake } = this;
    for await (const events of this.#read(this.#stopping.signal)) {
      this.#pulled = events.values();
      for (const event of this.#pulled) {
        this.admit(event);
        if (run.isReading && (intake.isBatchFull || !intake.hasRoom)) await this.#waitForTurn();
      }
      if (!run.isReading) return;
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
