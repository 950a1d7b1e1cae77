import type { Payload } from '../../records/payload.js';
import { sleep, systemClock } from '../../support/clock.js';
import { isRetryable } from '../../support/errors.js';
import { persist } from '../../support/retry.js';
import { RUN_ENDED, retryingEvent } from '../lifecycle.js';
import type { Reader, Run } from '../run.js';
import type { PartitionSnapshot } from '../status.js';
import { FinishLine } from './finish-line.js';
import { DEFAULT_BALANCE_INTERVAL_MS, type ReadOptions } from './options.js';
import { Partition, type PartitionContext } from './partition.js';
import type { Start } from './place.js';
import { StartLog } from './start-log.js';
import type { GroupListener, Transport } from './transport.js';

export type Connect = () => Promise<Transport>;

const MAX_POLL_INTERVAL_MS = 5000;
/** How long a stop waits for a checkpoint write in flight before it gives up ownership all the same. */
const LAST_WRITE_TIMEOUT_MS = 2000;

/** The actor for one subscription to a hub. It keeps a `Partition` running for each that the group says is ours. */
export class Supervisor implements Reader {
  readonly #run: Run<Payload>;
  readonly #options: ReadOptions;
  readonly #connect: Connect;
  readonly #partitions: Map<string, Partition> = new Map();
  readonly #closings: Map<string, Promise<void>> = new Map();
  readonly #stopping: AbortController = new AbortController();
  readonly #starts: StartLog;
  #transport: Promise<Transport> | undefined;
  #finishLine: FinishLine | undefined;
  #firstPartitionCount: number = Number.POSITIVE_INFINITY;
  #poller: NodeJS.Timeout | undefined;
  #closed: Promise<void> | undefined;
  #groupFailures: number = 0;

  constructor(run: Run<Payload>, options: ReadOptions, connect: Connect) {
    this.#run = run;
    this.#options = options;
    this.#connect = connect;
    this.#starts = new StartLog(run, options);
  }

  start(): void {
    this.#transport = this.#connect();
    this.#transport
      .then((transport) => this.#join(transport))
      .catch((error: unknown) => {
        if (!this.#stopping.signal.aborted) this.#run.fail(error);
      });
  }

  stop(): void {
    this.#stopping.abort();
    clearInterval(this.#poller);
    this.#starts.flush();
    for (const partition of this.#partitions.values()) partition.stop();
    // A failure to connect is dealt with in `start`.
    this.#transport?.then(({ group }) => group.windDown?.()).catch(() => {});
  }

  async commit(): Promise<void> {
    await Promise.all([...this.#partitions.values()].map((partition) => partition.commit()));
  }

  close(): Promise<void> {
    if (this.#closed) return this.#closed;
    const held = [...this.#partitions.keys()];
    this.#closed = this.#close();
    // Only now, since a listener may unsubscribe, which closes again.
    for (const partitionId of held) this.#reportLost(partitionId, RUN_ENDED);
    return this.#closed;
  }

  partitions(): PartitionSnapshot[] {
    const snapshots = [...this.#partitions.values()].map((partition) => partition.snapshot());
    return snapshots.sort((a, b) => Number(a.partitionId) - Number(b.partitionId));
  }

  async #join(transport: Transport): Promise<void> {
    const run = this.#run;
    const { signal } = this.#stopping;
    const listener = this.#listenerFor(transport);
    const join = async (): Promise<void> => {
      if (this.#options.stopWhenCaughtUp) this.#finishLine ??= await FinishLine.draw(transport, () => run.finish());
      signal.throwIfAborted();
      await transport.group.join(listener);
    };
    await persist(join, {
      retry: {},
      signal,
      hasSucceeded: () => false,
      onSetback: (setback) => run.report(retryingEvent('join', setback)),
    });
    signal.throwIfAborted();
    run.started();
    this.#starts.joined();
    this.#poller = setInterval(() => this.#poll(), Math.min(MAX_POLL_INTERVAL_MS, run.watchdog.timeoutMs / 4));
  }

  #listenerFor(transport: Transport): GroupListener {
    const context: PartitionContext = {
      run: this.#run,
      transport,
      options: this.#options,
      hasSucceeded: false,
      started: (beginning) => this.#starts.started(beginning),
      caughtUp: (partitionId) => this.#finishLine?.cross(partitionId),
      lost: (partitionId, reason) => {
        this.#release(partitionId, reason);
        transport.group.surrender(partitionId);
      },
    };
    return {
      began: (partitionCount) => {
        this.#firstPartitionCount = partitionCount;
      },
      assigned: (partitionId) => this.#adopt(context, partitionId),
      recalled: async (partitionId) => this.#partitions.get(partitionId)?.handOver(),
      revoked: (partitionId, reason) => this.#release(partitionId, reason),
      failed: (error) => this.#groupFailed(error),
    };
  }

  #adopt(context: PartitionContext, partitionId: string): void {
    if (!this.#run.isReading || this.#partitions.has(partitionId)) return;
    this.#groupFailures = 0;
    this.#starts.assigned(partitionId);
    const start = this.#startOf(partitionId);
    const end = this.#finishLine?.endOf(partitionId);
    const predecessor = this.#closings.get(partitionId);
    this.#partitions.set(partitionId, new Partition(context, { partitionId, start, end, predecessor }));
    this.#run.report({ type: 'assigned', partitionId, message: `Partition ${partitionId} is ours.` });
  }

  /** All of a partition that was added since the group began is new, so any other start would skip events. */
  #startOf(partitionId: string): Start {
    const { startPosition = 'earliest' } = this.#options;
    const isAdded = Number(partitionId) >= this.#firstPartitionCount;
    return isAdded && startPosition !== 'earliest' ? 'beginning' : startPosition;
  }

  #release(partitionId: string, reason: string): void {
    const partition = this.#partitions.get(partitionId);
    if (partition === undefined) return;
    this.#partitions.delete(partitionId);
    this.#starts.lost(partitionId);
    this.#finishLine?.withdraw(partitionId);
    this.#closings.set(partitionId, partition.close());
    this.#reportLost(partitionId, reason);
  }

  #reportLost(partitionId: string, reason: string): void {
    const message = `Partition ${partitionId} is no longer ours: ${reason.replace(/\.$/, '')}.`;
    this.#run.report({ type: 'lost', partitionId, reason, message });
  }

  /** The group tries again by itself, in its next round. */
  #groupFailed(error: Error): void {
    if (this.#closed) return;
    const delayMs = this.#options.balanceIntervalMs ?? DEFAULT_BALANCE_INTERVAL_MS;
    if (!isRetryable(error, true)) this.#run.fail(error);
    else this.#run.report(retryingEvent('join', { attempt: ++this.#groupFailures, delayMs, error }));
  }

  #poll(): void {
    for (const partition of this.#partitions.values()) void partition.poll();
    void this.#finishLine?.checkOthers(
      (id) => this.#partitions.has(id),
      (id) => this.#startOf(id),
    );
  }

  async #close(): Promise<void> {
    const closings = [...this.#partitions.values()].map((partition) => partition.close());
    this.#partitions.clear();
    const waiting = new AbortController();
    await Promise.race([
      Promise.all([...closings, ...this.#closings.values()]),
      sleep(systemClock, LAST_WRITE_TIMEOUT_MS, waiting.signal),
    ]);
    waiting.abort();
    const transport = await this.#transport?.catch(() => undefined);
    await transport?.group.leave();
    await transport?.client.close();
  }
}
