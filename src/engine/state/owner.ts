import { Deferred } from '../../support/deferred.js';
import { hasCode, RxhubError } from '../../support/errors.js';
import { persist } from '../../support/retry.js';
import { Actor, type Failed } from '../actor.js';
import { whileOurs } from '../lifecycle.js';
import { DEFAULT_CHECKPOINT_INTERVAL_MS, DEFAULT_CLOCK_MARGIN_MS, type ReadOptions } from '../options.js';
import type { Checkpoint, Position, Transport } from '../reading/transport.js';
import type { Keeper } from '../upstream.js';
import { Merge, type MergeTask } from './merge.js';
import { requireProtocol, requireScope, restore } from './restore.js';
import { StateCommitter } from './state-committer.js';
import { type StateFence, type StateStore, type StoredPosition, WHOLE_HUB } from './store.js';
import type { Timeline } from './timeline.js';
import { type MergedPartition, Tributary } from './tributary.js';

/** What origins give as the partition of a timer's results, when state is kept for the whole hub. */
const NO_PARTITION = 'timers';

export interface Ownership extends Omit<MergeTask, 'marginMs'> {
  readonly options: ReadOptions;
  readonly transport: Transport;
  /** `WHOLE_HUB`, or a partition's id. */
  readonly unit: string;
  /** Until the run's first link is accepted, a refusal is a mistake in the settings. */
  hasSucceeded(): boolean;
  /** A later owner has fenced the state. */
  lost(partitionId: string): void;
}

type State =
  | { readonly name: 'counting' | 'loading' | 'abandoned' }
  /** Until each of these is ours, and has read its checkpoint. */
  | { readonly name: 'gathering'; readonly partitionIds: readonly string[] }
  | { readonly name: 'merging'; readonly merge: Merge; readonly committer: StateCommitter };

type Message =
  | { readonly type: 'arrived' | 'overdue' | 'drain' }
  | { readonly type: 'counted'; readonly partitionIds: readonly string[] }
  | { readonly type: 'loaded'; readonly timeline: Timeline; readonly committer: StateCommitter };

/** The actor for one spell of owning a unit's state: it fences and loads it, and then has its partitions merged. */
export class StateOwner extends Actor<State, Message> implements Keeper {
  problem: string | undefined;
  readonly #tributaries: Map<string, Tributary> = new Map();
  readonly #checkpoints: Map<string, Checkpoint | undefined> = new Map();
  readonly #committed: Map<string, Position> = new Map();
  readonly #loaded: Deferred<StateCommitter> = new Deferred();
  readonly #marginMs: number;
  #timeline: Timeline | undefined;

  constructor(private readonly task: Ownership) {
    super(task.run.clock, { name: 'counting' });
    const { unit, transport, options, run } = task;
    this.#marginMs = options.clockMarginMs ?? DEFAULT_CLOCK_MARGIN_MS;
    run.keepers.add(this);
    // The hub may have grown since the run began, and the merge must begin with all of it.
    this.#persist(async () => ({
      type: 'counted',
      partitionIds: unit === WHOLE_HUB ? await transport.client.partitionIds() : [unit],
    }));
  }

  get partitionIds(): string[] {
    return [...this.#tributaries.keys()];
  }

  add(partition: MergedPartition): Tributary {
    const tributary = new Tributary(partition, this.clock, this.task.states.hubTime, this.#marginMs);
    this.#tributaries.set(tributary.id, tributary);
    if (this.state.name === 'merging') this.state.merge.add(tributary);
    return tributary;
  }

  /** Where the partition goes on, once the state is loaded. */
  async resume(partitionId: string, checkpoint: Checkpoint | undefined): Promise<Checkpoint | undefined> {
    this.#checkpoints.set(partitionId, checkpoint);
    this.tell({ type: 'arrived' });
    return (await this.#loaded.promise).resume(partitionId, checkpoint);
  }

  /** A partition has events, room or an answer. */
  wake(tributary: Tributary): void {
    if (this.state.name === 'merging') this.state.merge.wake(tributary);
  }

  /** Resolves when a position that no event was admitted for is stored. */
  async skipTo({ id, hubCreatedAt }: Tributary, position: Position): Promise<void> {
    if (this.state.name !== 'merging') return;
    this.state.committer.moveTo(id, position, hubCreatedAt);
    this.#timeline?.cut();
    await this.state.committer.flush();
  }

  /** How far the partition's checkpoint may move. */
  committedThrough(partitionId: string): Position | undefined {
    return this.#committed.get(partitionId);
  }

  /** Admits no more, from any partition. Resolves when all is settled and committed, or never will be. */
  async drain(): Promise<void> {
    this.tell({ type: 'drain' });
    if (this.state.name !== 'merging') return;
    const { merge, committer } = this.state;
    await merge.drain();
    await committer.flush();
  }

  protected override receive(message: Message | Failed): void {
    const { run } = this.task;
    switch (message.type) {
      case 'counted':
        this.become({ name: 'gathering', partitionIds: message.partitionIds });
        this.after(run.watchdog.timeoutMs, { type: 'overdue' });
        this.#loadIfGathered();
        break;
      case 'arrived':
        this.#loadIfGathered();
        break;
      case 'overdue':
        this.problem = `State is kept for the whole hub, so reading waits for partitions ${this.#missing.join(', ')}.`;
        run.logger.warn({ source: run.name, type: 'gathering' }, this.problem);
        break;
      case 'loaded':
        this.#merge(message.timeline, message.committer);
        break;
      case 'drain':
        if (this.state.name !== 'merging') this.become({ name: 'abandoned' });
        break;
      case 'failed':
        if (hasCode(message.error, 'partition-stolen')) this.task.lost(this.partitionIds[0] as string);
        else run.fail(message.error);
    }
  }

  protected override async cleanUp(childrenStopped: Promise<unknown>): Promise<void> {
    this.task.run.keepers.delete(this);
    if (this.#timeline) this.task.states.lose(this.#timeline);
    await childrenStopped;
  }

  get #missing(): string[] {
    const expected = this.state.name === 'gathering' ? this.state.partitionIds : [];
    return [...new Set([...expected, ...this.partitionIds])].filter((id) => !this.#checkpoints.has(id));
  }

  #loadIfGathered(): void {
    if (this.state.name !== 'gathering' || this.#missing.length > 0) return;
    this.problem = undefined;
    this.become({ name: 'loading' });
    this.#persist((signal) => this.#load(signal));
  }

  #persist(task: (signal: AbortSignal) => Promise<Message>): void {
    const { run, hasSucceeded } = this.task;
    const onSetback = whileOurs(run, 'load');
    this.perform((signal) => persist(() => task(signal), { signal, clock: this.clock, hasSucceeded, onSetback }));
  }

  async #load(signal: AbortSignal): Promise<Message> {
    const { run, states, unit, transport } = this.task;
    const store = transport.state as StateStore;
    await requireScope(unit === WHOLE_HUB ? 'hub' : 'partition', store, run.name);
    signal.throwIfAborted();
    const fence = await this.#fence(store);
    const committer = this.adopt(this.#committerFor(fence));
    try {
      signal.throwIfAborted();
      requireProtocol(transport.protocol, fence);
      const partitionId = unit === WHOLE_HUB ? NO_PARTITION : unit;
      const wake = (): void => void (this.state.name === 'merging' && this.state.merge.wake());
      const timeline = states.begin({ partitionId, hasClock: true, cuts: committer, wake });
      this.#timeline = timeline;
      await restore(states, timeline, fence, this.#checkpoints);
      signal.throwIfAborted();
      this.#follow(fence.header?.positions ?? []);
      return { type: 'loaded', timeline, committer };
    } catch (error) {
      if (this.#timeline) states.lose(this.#timeline);
      void this.dismiss(committer);
      throw error;
    }
  }

  async #fence(store: StateStore): Promise<StateFence> {
    const { options, unit, transport } = this.task;
    if (options.dryRun) {
      const stored = await store.read(unit);
      const nothing = async (): Promise<void> => {};
      return {
        place: stored.place,
        header: stored.header,
        actors: () => stored.actors(),
        commit: nothing,
        close: nothing,
      };
    }
    return store.fence(unit, async () => {
      if (!this.isStopped && (await transport.group.confirm(this.partitionIds[0] as string))) return;
      throw new RxhubError('partition-stolen', 'The state belongs to another replica by now.', { kind: 'weather' });
    });
  }

  #committerFor(fence: StateFence): StateCommitter {
    const { run, options, transport } = this.task;
    return new StateCommitter(run, fence, {
      intervalMs: options.checkpointIntervalMs ?? DEFAULT_CHECKPOINT_INTERVAL_MS,
      protocol: transport.protocol,
      trace: (positions, write) => {
        const covered = positions.flatMap(({ partitionId, sequenceNumber = -1 }) => {
          const tenure = this.#tributaries.get(partitionId)?.partition.tenure;
          return tenure ? [{ tenure, through: sequenceNumber }] : [];
        });
        return options.dryRun ? write() : run.probe.commitState(covered, write);
      },
      committed: (positions) => this.#follow(positions),
      failed: (error) => this.tell({ type: 'failed', error }),
    });
  }

  /** Lets the checkpoints follow the state. */
  #follow(positions: readonly StoredPosition[]): void {
    for (const { partitionId, sequenceNumber, offset } of positions) {
      const known = this.#committed.get(partitionId) ?? this.#checkpoints.get(partitionId);
      if (sequenceNumber === undefined || offset === undefined) continue;
      if (known?.sequenceNumber === sequenceNumber && known.offset === offset) continue;
      this.#committed.set(partitionId, { sequenceNumber, offset });
      this.#tributaries.get(partitionId)?.partition.committed();
    }
  }

  #merge(timeline: Timeline, committer: StateCommitter): void {
    const merge = this.adopt(new Merge({ ...this.task, marginMs: this.#marginMs }, timeline, committer));
    // Before the first cut, which must hold every partition's position.
    for (const [partitionId, checkpoint] of this.#checkpoints) committer.resume(partitionId, checkpoint);
    for (const tributary of this.#tributaries.values()) merge.add(tributary);
    this.become({ name: 'merging', merge, committer });
    // Migrated state is stored though no event comes.
    if (timeline.states.some(({ hasChanges }) => hasChanges)) timeline.changed();
    this.#loaded.resolve(committer);
  }
}
