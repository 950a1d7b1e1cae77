import { withDeadline } from '../../support/deadline.js';
import { persist } from '../../support/retry.js';
import { Actor, type Failed } from '../actor.js';
import { whileOurs } from '../lifecycle.js';
import { DEFAULT_CHECKPOINT_INTERVAL_MS, type ReadOptions } from '../options.js';
import type { Position } from '../tracking/delivery.js';
import type { Tenure } from '../tracking/tenure.js';
import type { Fence } from './transport.js';

/** How long a stop waits for a write in flight, before the partition is given up all the same. */
const LAST_WRITE_TIMEOUT_MS = 2000;

/** `resting` is the interval after a write. */
type State = { readonly name: 'idle' | 'writing' | 'resting' };

type Message = { readonly type: 'moved' | 'written' | 'rested' } | { readonly type: 'flush'; done(): void };

/** The actor that commits one tenure's progress under its fence: when the ledger has moved, once an interval at most. */
export class Committer extends Actor<State, Message> {
  stored: Partial<Position> | undefined = undefined;
  storedAt: number | undefined = undefined;
  hubCreatedAt: number | undefined = undefined;
  #flushes: (() => void)[] = [];
  #lastWrite: Promise<void> | undefined;
  #lastWriteAt: number = 0;

  /** @param progress How far the checkpoint may move. */
  constructor(
    private readonly tenure: Tenure,
    private readonly progress: () => Position | undefined,
    private readonly fence: Fence,
    private readonly options: ReadOptions,
    private readonly onFailure: (error: unknown) => void,
  ) {
    super(tenure.upstream.clock, { name: 'idle' });
    if (!fence.checkpoint) return;
    const { hubCreatedBy: _, ...position } = fence.checkpoint;
    this.stored = position;
    this.storedAt = this.clock.now();
  }

  /** Resolves once what is finished is stored, or never will be. */
  flush(): Promise<void> {
    return new Promise((done) => (this.isStopped ? done() : this.tell({ type: 'flush', done })));
  }

  protected override receive(message: Message | Failed): void {
    switch (message.type) {
      case 'flush':
        this.#flushes.push(message.done);
        break;
      case 'written': {
        const intervalMs = Math.max(
          this.options.checkpointIntervalMs ?? DEFAULT_CHECKPOINT_INTERVAL_MS,
          this.fence.minIntervalMs ?? 0,
        );
        this.become({ name: 'resting' });
        this.after(Math.max(0, this.#lastWriteAt + intervalMs - this.clock.now()), { type: 'rested' });
        break;
      }
      case 'rested':
        this.become({ name: 'idle' });
        break;
      case 'failed':
        void this.stop();
        this.onFailure(message.error);
        return;
    }
    if (this.state.name === 'writing') return;
    if (this.#due === undefined) this.#endFlushes();
    else if (this.state.name === 'idle' || this.#flushes.length > 0) {
      this.become({ name: 'writing' });
      this.perform((signal) => this.#writeUntilDone(signal));
    }
  }

  protected override async cleanUp(): Promise<void> {
    this.#endFlushes();
    await withDeadline({ ms: LAST_WRITE_TIMEOUT_MS, clock: this.clock }, () => this.#lastWrite).catch(() => {});
  }

  get #due(): Position | undefined {
    const position = this.progress();
    return this.tenure.hasEnded || position === this.stored ? undefined : position;
  }

  #endFlushes(): void {
    for (const done of this.#flushes.splice(0)) done();
  }

  async #writeUntilDone(signal: AbortSignal): Promise<Message> {
    const { upstream, partitionId } = this.tenure;
    const write = (): Promise<void> => {
      this.#lastWrite = this.#write();
      return this.#lastWrite;
    };
    const onSetback = whileOurs(upstream, 'checkpoint', partitionId);
    // After this microtask, so that chunks which finish together make one write.
    await undefined;
    await persist(write, { signal, clock: this.clock, hasSucceeded: () => true, onSetback });
    return { type: 'written' };
  }

  async #write(): Promise<void> {
    const { tenure, hubCreatedAt } = this;
    const { upstream, partitionId } = tenure;
    const position = this.#due;
    if (position === undefined) return;
    this.#lastWriteAt = this.clock.now();
    const covered = { tenure, through: position.sequenceNumber };
    await upstream.probe.checkpoint(covered, () => this.fence.commit({ position, hubCreatedAt }));
    this.stored = position;
    this.storedAt = this.clock.now();
    // A dry run's fence stores nothing.
    if (this.options.dryRun) return;
    const message = `Partition ${partitionId} is checkpointed through event ${position.sequenceNumber}.`;
    upstream.report({ type: 'checkpointed', partitionId, position, message });
  }
}
