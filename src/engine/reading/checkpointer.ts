import { sleep, systemClock } from '../../support/clock.js';
import { hasCode } from '../../support/errors.js';
import { persist } from '../../support/retry.js';
import { retryingEvent } from '../lifecycle.js';
import type { Account } from '../tracking/account.js';
import type { ReadOptions } from './options.js';
import type { Checkpoint, Fence, Position } from './transport.js';

/** Writes one partition's checkpoints: one at a time, one an interval at most, and only when its ledger has moved. */
export class Checkpointer {
  stored: Checkpoint | undefined;
  storedAt: number | undefined;
  readonly #account: Account;
  fence: Fence | undefined;
  readonly #intervalMs: number;
  readonly #isDryRun: boolean;
  readonly #onFailure: (error: unknown) => void;
  readonly #closing: AbortController = new AbortController();
  #hurry: AbortController = new AbortController();
  #writing: Promise<void> | undefined;
  #lastWriteAt: number = 0;

  constructor(account: Account, options: ReadOptions, onFailure: (error: unknown) => void) {
    this.#account = account;
    this.#intervalMs = options.checkpointIntervalMs ?? 1000;
    this.#isDryRun = options.dryRun === true;
    this.#onFailure = onFailure;
  }

  loaded(checkpoint: Checkpoint): void {
    this.stored = checkpoint;
    this.storedAt = Date.now();
  }

  /** Call when the ledger may have moved. */
  notify(): void {
    if (this.#due) this.#writing ??= this.#writeWhileDue();
  }

  /** Resolves once what is finished now is stored, or never will be. */
  async flush(): Promise<void> {
    this.#hurry.abort();
    this.notify();
    await this.#writing;
    this.#hurry = new AbortController();
  }

  /** Begins no further write. Resolves when the one in flight has ended. */
  async close(): Promise<void> {
    this.#closing.abort();
    this.#hurry.abort();
    await this.#writing;
  }

  get #due(): Position | undefined {
    const position = this.#account.finishedThrough;
    const isOurs = this.#account.state === 'open' && !this.#closing.signal.aborted;
    return isOurs && position !== this.stored ? position : undefined;
  }

  async #writeWhileDue(): Promise<void> {
    const { flow, partitionId } = this.#account;
    try {
      do {
        const waitMs = Math.min(this.#intervalMs, this.#lastWriteAt + this.#intervalMs - Date.now());
        await sleep(systemClock, Math.max(0, waitMs), this.#hurry.signal);
        await persist(() => this.#write(), {
          retry: {},
          signal: this.#closing.signal,
          hasSucceeded: () => true,
          onSetback: (setback) => flow.report(retryingEvent('checkpoint', setback, partitionId)),
        });
      } while (this.#due);
    } catch (error) {
      if (!this.#closing.signal.aborted) this.#onFailure(error);
    }
    this.#writing = undefined;
  }

  async #write(): Promise<void> {
    const { flow, partitionId } = this.#account;
    const position = this.#due;
    if (position === undefined) return;
    this.#lastWriteAt = Date.now();
    try {
      await flow.probe.checkpoint(this.#account, async () => this.fence?.commit({ position, hubCreatedAt: undefined }));
    } catch (error) {
      // It is weather to the source as a whole, but no reason for this partition to write again.
      if (hasCode(error, 'partition-stolen')) this.#onFailure(error);
      throw error;
    }
    this.loaded(position);
    // Its group has stored nothing.
    if (this.#isDryRun) return;
    const message = `Partition ${partitionId} is checkpointed through event ${position.sequenceNumber}.`;
    flow.report({ type: 'checkpointed', partitionId, position, message });
  }
}
