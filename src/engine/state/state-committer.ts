import { persist } from '../../support/retry.js';
import { Actor, type Failed } from '../actor.js';
import { whileOurs } from '../lifecycle.js';
import type { Checkpoint, Position } from '../reading/transport.js';
import type { Upstream } from '../upstream.js';
import type { StateFence, StoredActor, StoredPosition, StoredStep } from './store.js';
import type { Cut } from './stretch.js';
import type { Cuts } from './timeline.js';

/** What a change, or a cut, costs besides its text. */
const CHANGE_BYTES = 150;

export interface CommitTask {
  readonly intervalMs: number;
  readonly protocol: string | undefined;
  /** Runs one attempt at a commit. */
  trace(positions: readonly StoredPosition[], write: () => Promise<void>): Promise<void>;
  committed(positions: readonly StoredPosition[]): void;
  failed(error: unknown): void;
}

/** It is charged to the budget until it is committed, so a store that is down stops the reading. */
class PendingCut implements Cut {
  readonly steps: StoredStep[] = [];
  readonly flushes: (() => void)[] = [];
  changes: StoredActor[] = [];
  #bytes: number = 0;
  #isReleased: boolean = false;

  constructor(
    readonly clock: number | undefined,
    readonly positions: readonly StoredPosition[],
    private readonly run: Upstream,
  ) {
    this.#charge(CHANGE_BYTES * (1 + positions.length));
  }

  add(change: StoredActor): void {
    if (this.#isReleased) return;
    this.changes.push(change);
    this.#charge(CHANGE_BYTES * (1 + change.timers.length) + (change.state?.length ?? 0));
  }

  release(): void {
    this.#isReleased = true;
    this.changes = [];
    this.#charge(-this.#bytes);
    for (const done of this.flushes) done();
  }

  #charge(bytes: number): void {
    this.#bytes += bytes;
    this.run.budget.charge(bytes);
  }
}

type State = { readonly name: 'idle' | 'writing' };

type Message = { readonly type: 'finished'; readonly cut: Cut } | { readonly type: 'written'; readonly count: number };

/** The actor that commits a timeline's cuts under its fence. Those that finish during one write share the next. */
export class StateCommitter extends Actor<State, Message> implements Cuts {
  /** How far each partition has been admitted. */
  readonly #positions: Map<string, StoredPosition>;
  /** Oldest first. The first `#finished` may be committed. */
  readonly #cuts: PendingCut[] = [];
  #finished: number = 0;

  constructor(
    private readonly run: Upstream,
    private readonly fence: StateFence,
    private readonly task: CommitTask,
  ) {
    super(run.clock, { name: 'idle' });
    this.#positions = new Map(fence.header?.positions.map((position) => [position.partitionId, position]));
  }

  get intervalMs(): number {
    return Math.max(this.task.intervalMs, this.fence.minIntervalMs ?? 0);
  }

  /** Where a partition goes on: where the state ends, or else at its checkpoint. */
  resume(partitionId: string, checkpoint: Checkpoint | undefined): Checkpoint | undefined {
    const stored = this.#positions.get(partitionId);
    if (stored)
      return { sequenceNumber: stored.sequenceNumber, offset: stored.offset, hubCreatedBy: stored.hubCreatedBy };
    if (checkpoint) this.moveTo(partitionId, checkpoint, checkpoint.hubCreatedBy);
    return checkpoint;
  }

  moveTo(partitionId: string, { sequenceNumber, offset }: Partial<Position>, hubCreatedBy: number | undefined): void {
    const furthest = Math.max(sequenceNumber ?? -1, this.#positions.get(partitionId)?.furthest ?? -1);
    this.#positions.set(partitionId, { partitionId, sequenceNumber, offset, hubCreatedBy, furthest });
  }

  begin(clock: number | undefined): Cut {
    const cut = new PendingCut(clock, [...this.#positions.values()], this.run);
    this.#cuts.push(cut);
    return cut;
  }

  finishedThrough(cut: Cut): void {
    this.tell({ type: 'finished', cut });
  }

  /** Resolves once every cut so far is committed, or never will be. */
  flush(): Promise<void> {
    const last = this.#cuts.at(-1);
    return new Promise((done) => (last ? last.flushes.push(done) : done()));
  }

  protected override receive(message: Message | Failed): void {
    switch (message.type) {
      case 'finished':
        this.#finished = this.#cuts.indexOf(message.cut as PendingCut) + 1;
        break;
      case 'written': {
        const written = this.#cuts.splice(0, message.count);
        this.#finished -= message.count;
        this.become({ name: 'idle' });
        this.task.committed((written.at(-1) as PendingCut).positions);
        for (const cut of written) cut.release();
        break;
      }
      case 'failed':
        void this.stop();
        this.task.failed(message.error);
        return;
    }
    if (this.state.name === 'writing' || this.#finished === 0) return;
    this.become({ name: 'writing' });
    this.perform((signal) => this.#writeUntilDone(signal));
  }

  protected override cleanUp(): Promise<void> {
    for (const cut of this.#cuts.splice(0)) cut.release();
    return this.fence.close();
  }

  async #writeUntilDone(signal: AbortSignal): Promise<Message> {
    const onSetback = whileOurs(this.run, 'commit');
    // After this microtask, so that cuts which finish together make one write.
    await undefined;
    const count = await persist(() => this.#write(), {
      signal,
      clock: this.clock,
      hasSucceeded: () => true,
      onSetback,
    });
    return { type: 'written', count };
  }

  async #write(): Promise<number> {
    const cuts = this.#cuts.slice(0, this.#finished);
    const { clock, positions, steps } = cuts.at(-1) as PendingCut;
    const header = { clock, protocol: this.task.protocol, positions, steps };
    const changes = ([] as StoredActor[]).concat(...cuts.map((cut) => cut.changes));
    await this.task.trace(positions, () => this.fence.commit(header, changes));
    return cuts.length;
  }
}
