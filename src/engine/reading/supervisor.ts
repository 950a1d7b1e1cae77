import { withDeadline } from '../../support/deadline.js';
import { isRetryable } from '../../support/errors.js';
import { persist, type Setback } from '../../support/retry.js';
import { Actor, type Failed } from '../actor.js';
import { RUN_ENDED, retryingEvent } from '../lifecycle.js';
import { DEFAULT_BALANCE_INTERVAL_MS, type Start } from '../options.js';
import type { Reader, Run } from '../run.js';
import { StateOwner } from '../state/owner.js';
import { type StateScope, WHOLE_HUB } from '../state/store.js';
import type { PartitionSnapshot } from '../status.js';
import { FinishLine } from './finish-line.js';
import { type News, Partition } from './partition.js';
import type { PeriodOptions } from './period.js';
import { StartLog } from './start-log.js';
import { type GroupListener, POLL_SPACING_MS, type Transport } from './transport.js';

const MAX_POLL_INTERVAL_MS = 5000;
const FENCED = 'another reader has taken its state';

type State = { readonly name: 'joining' | 'reading' | 'draining' };

type Message =
  | News
  | { readonly type: 'joined' | 'poll' | 'drain' }
  | { readonly type: 'assigned'; readonly partitionId: string; readonly transport: Transport }
  | { readonly type: 'revoked'; readonly partitionId: string; readonly reason: string }
  | { readonly type: 'groupFailed'; readonly error: Error };

/** The actor for one subscription to a hub. It keeps a `Partition` running for each that the group says is ours. */
export class Supervisor extends Actor<State, Message> implements Reader {
  readonly #partitions: Map<string, Partition> = new Map();
  readonly #endings: Map<string, Promise<void>> = new Map();
  /** By unit, if the pipeline has state. */
  readonly #owners: Map<string, StateOwner> = new Map();
  /** Partitions that are ours, but that share their state with one that is not. */
  readonly #parked: Set<string> = new Set();
  readonly #scope: StateScope | undefined;
  readonly #starts: StartLog;
  #partitionCount: number = 0;
  #connecting: Promise<Transport> | undefined;
  #transport: Transport | undefined;
  #finishLine: FinishLine | undefined;
  #firstPartitionCount: number = Number.POSITIVE_INFINITY;
  #hasSucceeded: boolean = false;
  #groupFailures: number = 0;

  constructor(
    private readonly run: Run<unknown>,
    private readonly options: PeriodOptions,
    private readonly connect: (scope?: StateScope) => Promise<Transport>,
  ) {
    super(run.clock, { name: 'joining' });
    this.#scope = run.states && (options.stateScope ?? 'hub');
    this.#starts = new StartLog(run, options.dryRun);
  }

  start(): void {
    this.perform((signal) => this.#join(signal));
  }

  async drain(): Promise<undefined> {
    this.tell({ type: 'drain' });
    await Promise.all([...this.#partitions.values()].map((partition) => partition.handOver()));
  }

  giveBack(): void {
    for (const partition of this.#partitions.values()) partition.giveBack();
  }

  partitions(): PartitionSnapshot[] {
    const snapshots = [...this.#partitions.values()].map((partition) => partition.snapshot());
    return snapshots.sort((a, b) => Number(a.partitionId) - Number(b.partitionId));
  }

  protected override receive(message: Message | Failed): void {
    switch (message.type) {
      case 'joined':
        this.become({ name: 'reading' });
        this.every(() => this.#pollIntervalMs, { type: 'poll' });
        this.run.tell({ type: 'started' });
        this.#starts.joined();
        if (this.#scope === 'hub' && this.#partitions.size === 0) this.#starts.standingBy();
        break;
      case 'assigned':
        for (const id of [...this.#parked, message.partitionId]) this.#begin(id, message.transport);
        this.#parked.clear();
        break;
      case 'begun':
        this.#starts.begun(message.beginning);
        break;
      case 'accepted':
        this.#hasSucceeded = true;
        break;
      case 'caughtUp':
        this.#finishLine?.cross(message.partitionId);
        break;
      case 'revoked':
        this.#end(message.partitionId, message.reason);
        break;
      case 'lost':
        this.#end(message.partitionId, message.reason);
        this.#transport?.group.surrender(message.partitionId);
        break;
      case 'poll':
        if (this.state.name === 'reading') this.#poll();
        break;
      case 'drain':
        this.become({ name: 'draining' });
        this.#starts.flush();
        this.#transport?.group.windDown?.();
        break;
      case 'groupFailed':
        this.#groupFailed(message.error);
        break;
      case 'failed':
        this.run.fail(message.error);
    }
  }

  protected override async cleanUp(childrenStopped: Promise<unknown>): Promise<void> {
    const held = [...this.#partitions.keys()];
    this.#partitions.clear();
    this.#starts.flush();
    this.#transport?.group.windDown?.();
    for (const partitionId of held) this.#reportLost(partitionId, RUN_ENDED);
    await childrenStopped;
    const transport = await this.#connecting?.catch(() => undefined);
    await transport?.group.leave();
    await transport?.client.close();
  }

  async #join(signal: AbortSignal): Promise<Message> {
    const { run, options, clock } = this;
    this.#connecting = this.connect(this.#scope);
    const transport = await this.#connecting;
    this.#transport = transport;
    const listener: GroupListener = {
      began: (partitionCount) => {
        this.#firstPartitionCount = partitionCount;
      },
      assigned: (partitionId) => this.tell({ type: 'assigned', partitionId, transport }),
      recalled: (partitionId) => this.#handOver(partitionId),
      revoked: (partitionId, reason) => this.tell({ type: 'revoked', partitionId, reason }),
      failed: (error) => this.tell({ type: 'groupFailed', error }),
    };
    const join = async (): Promise<void> => {
      if (options.stopWhenCaughtUp || options.endPosition) {
        this.#finishLine ??= await FinishLine.draw(transport, options, clock, () => run.tell({ type: 'inputEnded' }));
      }
      if (this.#scope) this.#partitionCount = (await transport.client.partitionIds()).length;
      signal.throwIfAborted();
      await transport.group.join(listener);
    };
    const onSetback = (setback: Setback): void => run.report(retryingEvent('join', setback));
    await persist(join, { signal, clock, hasSucceeded: () => false, onSetback });
    return { type: 'joined' };
  }

  #begin(partitionId: string, transport: Transport): void {
    const { run, options } = this;
    if (!run.isReading || this.#partitions.has(partitionId)) return;
    this.#groupFailures = 0;
    this.#starts.expect(partitionId);
    const owner = this.#ownerFor(partitionId, transport);
    const partition = new Partition({
      run,
      transport,
      options,
      partitionId,
      start: this.#startOf(partitionId),
      owner,
      // A merge ends by time.
      end: owner ? undefined : this.#finishLine?.endOf(partitionId),
      endTime: owner ? undefined : options.endPosition,
      predecessor: this.#endings.get(partitionId),
      hasSucceeded: this.#hasRead,
      tell: (news) => this.tell(news),
    });
    this.#partitions.set(partitionId, this.adopt(partition));
    run.report({ type: 'assigned', partitionId, message: `Partition ${partitionId} is ours.` });
  }

  readonly #hasRead = (): boolean => this.#hasSucceeded;

  #unitOf(partitionId: string): string {
    return this.#scope === 'hub' ? WHOLE_HUB : partitionId;
  }

  #ownerFor(partitionId: string, transport: Transport): StateOwner | undefined {
    const { run, options } = this;
    const { states } = run;
    const unit = this.#unitOf(partitionId);
    if (states && !this.#owners.has(unit)) {
      const lost = (id: string): void => this.tell({ type: 'lost', partitionId: id, reason: FENCED });
      const hub = { partitionCount: this.#partitionCount, finishLine: this.#finishLine, hasSucceeded: this.#hasRead };
      this.#owners.set(unit, this.adopt(new StateOwner({ run, states, options, transport, unit, lost, ...hub })));
    }
    return this.#owners.get(unit);
  }

  /** Past the limit, what is still in flight is repeated by the next owner. */
  async #handOver(partitionId: string): Promise<void> {
    const limit = { ms: this.run.drainTimeoutMs, clock: this.clock };
    const partition = this.#partitions.get(partitionId);
    const slow = this.clock.after(this.run.giveBackMs, () => {
      // A run that is finishing by itself has promised to deliver all that it has read.
      if (this.run.isReading) partition?.giveBack();
      this.run.hurry();
    });
    this.#finishLine?.withdraw(partitionId);
    await withDeadline(limit, () => partition?.handOver()).catch(() => {});
    slow.cancel();
  }

  /** Partitions that share a state begin together, and end together. */
  #end(partitionId: string, reason: string): void {
    this.#parked.delete(partitionId);
    if (!this.#partitions.has(partitionId)) return;
    const unit = this.#unitOf(partitionId);
    const owner = this.#owners.get(unit);
    this.#owners.delete(unit);
    if (owner) void this.dismiss(owner);
    for (const id of owner?.partitionIds ?? [partitionId]) {
      if (id !== partitionId) this.#parked.add(id);
      this.#stopReading(id, reason);
    }
  }

  #stopReading(partitionId: string, reason: string): void {
    const partition = this.#partitions.get(partitionId);
    if (partition === undefined) return;
    this.#partitions.delete(partitionId);
    this.#starts.expectNoMore(partitionId);
    this.#finishLine?.withdraw(partitionId);
    this.#endings.set(partitionId, this.dismiss(partition));
    this.#reportLost(partitionId, reason);
  }

  /** All of a partition that was added since the group began is new, so any other start would skip events. */
  #startOf(partitionId: string): Start {
    const { startPosition = 'earliest' } = this.options;
    const isAdded = Number(partitionId) >= this.#firstPartitionCount;
    return isAdded && startPosition !== 'earliest' ? 'beginning' : startPosition;
  }

  #reportLost(partitionId: string, reason: string): void {
    const message = `Partition ${partitionId} is no longer ours: ${reason.replace(/\.$/, '')}.`;
    this.run.report({ type: 'lost', partitionId, reason, message });
  }

  /** The group tries again by itself, in its next round. */
  #groupFailed(error: Error): void {
    const delayMs = this.options.balanceIntervalMs ?? DEFAULT_BALANCE_INTERVAL_MS;
    if (!isRetryable(error, true)) this.run.fail(error);
    else this.run.report(retryingEvent('join', { attempt: ++this.#groupFailures, delayMs, error }));
  }

  get #pollIntervalMs(): number {
    const wantedMs = Math.min(MAX_POLL_INTERVAL_MS, this.run.watchdog.intervalMs);
    return Math.max(wantedMs, this.#partitions.size * POLL_SPACING_MS);
  }

  #poll(): void {
    for (const partition of this.#partitions.values()) partition.tell({ type: 'poll' });
    const isOurs = (id: string): boolean => this.#partitions.has(id);
    void this.#finishLine?.checkOthers(isOurs, (id) => this.#startOf(id));
  }
}
