import type { Intake } from '../engine/intake.js';
import type { Reader, Run } from '../engine/run.js';
import type { PartitionSnapshot } from '../engine/status.js';
import type { SourceEvent } from '../engine/tracking/delivery.js';

/** Reads what is not a hub: one partition, and no checkpoints. */
export abstract class LocalReader<T> implements Reader {
  protected readonly intake: Intake<T>;
  #sealing: NodeJS.Immediate | undefined;

  constructor(protected readonly run: Run<T>) {
    this.intake = run.openIntake('0');
    run.started();
  }

  abstract start(): void;
  abstract stop(): void;

  async close(): Promise<void> {
    clearImmediate(this.#sealing);
  }

  partitions(): PartitionSnapshot[] {
    return [this.intake.snapshot(this.run.isReading ? 'reading' : 'finished')];
  }

  /** Events that come in one turn of the event loop make one received batch. */
  protected admit(event: SourceEvent<T>): void {
    if (this.run.state === 'stopped') return;
    if (this.intake.isBatchFull) this.intake.seal();
    this.#sealing ??= setImmediate(() => {
      this.#sealing = undefined;
      this.intake.seal();
    });
    this.intake.admit(event);
  }
}
