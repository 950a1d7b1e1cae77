// Reads what is not a hub: one partition, and no checkpoints.
import type { Failure, Reader, Run } from '../engine/run.js';
import type { PartitionSnapshot } from '../engine/status.js';
import type { SourceEvent } from '../engine/tracking/delivery.js';
import type { Tenure } from '../engine/tracking/tenure.js';
import type { Timer } from '../support/clock.js';

export abstract class LocalReader<T> implements Reader {
  protected readonly tenure: Tenure;
  #sealing: Timer | undefined;

  constructor(protected readonly run: Run<T>) {
    this.tenure = run.beginTenure('0');
    this.tenure.mayRunOut = true;
    run.tell({ type: 'started' });
  }

  abstract start(): void;

  /** Takes no more from the input. Resolves when all that it had taken is admitted. */
  protected abstract stopReading(): Promise<Failure | undefined>;

  async drain(): Promise<Failure | undefined> {
    const stopped = this.stopReading();
    // What is still admitted meanwhile may be waiting for room.
    this.run.flush('drain');
    const failure = await stopped;
    await this.tenure.drain();
    return failure;
  }

  async stop(): Promise<void> {
    this.#sealing?.cancel();
    void this.stopReading();
  }

  partitions(): PartitionSnapshot[] {
    return [this.tenure.snapshot(this.run.isReading ? 'reading' : 'finished')];
  }

  /** Events that come in one turn of the event loop make one chunk. */
  protected admit(event: SourceEvent<T>): void {
    const { run, tenure } = this;
    if (run.isStopped) return;
    if (tenure.isChunkFull) tenure.seal();
    this.#sealing ??= run.clock.nextTurn(() => {
      this.#sealing = undefined;
      tenure.seal();
    });
    run.admit(tenure, event);
  }
}

/** Called for each subscription. Each array is read whole, so keep it small. The signal aborts when reading stops. */
export type Read<T> = (signal: AbortSignal) => AsyncIterable<readonly SourceEvent<T>[]>;

/** Asks for more only while there is room. */
export class PullReader<T> extends LocalReader<T> {
  readonly #stopping: AbortController = new AbortController();
  #pulled: Iterable<SourceEvent<T>> = [];
  #ended: Promise<Failure | undefined> | undefined;

  /**
   * @param readsAhead For a `read` that has taken more from its input than it has given. When the signal aborts it must
   * give the rest and end, without waiting for further input. A drain waits for that.
   */
  constructor(
    run: Run<T>,
    private readonly read: Read<T>,
    private readonly readsAhead: boolean = false,
  ) {
    super(run);
  }

  override start(): void {
    this.#ended = this.#pull().then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
    void this.#ended.then((failure) => this.run.tell({ type: 'inputEnded', failure }));
  }

  /** What was pulled is nowhere else, so a drain takes it in without waiting for room. */
  protected override async stopReading(): Promise<Failure | undefined> {
    this.#stopping.abort();
    for (const event of this.#pulled) this.admit(event);
    this.run.budget.wake();
    // A value that is on its way comes within this turn, unless the input is waiting for something.
    return this.readsAhead ? this.#ended : new Promise((resolve) => this.run.clock.nextTurn(() => resolve(undefined)));
  }

  async #pull(): Promise<void> {
    const { run, tenure } = this;
    for await (const events of this.read(this.#stopping.signal)) {
      this.#pulled = events.values();
      for (const event of this.#pulled) {
        this.admit(event);
        if (run.isReading && (tenure.isChunkFull || !tenure.hasRoom)) await this.#waitForTurn();
      }
      if (this.readsAhead ? run.isStopped : !run.isReading) return;
    }
  }

  /** Lets I/O and timers run, which an input that is always ready would starve. */
  async #waitForTurn(): Promise<void> {
    const { run, tenure } = this;
    tenure.seal();
    await new Promise<void>((resume) => run.budget.nextTurn(resume));
    while (run.isReading && !tenure.hasRoom) await new Promise<void>((resume) => tenure.awaitRoom(resume));
  }
}
