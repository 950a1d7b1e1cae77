import type {
  CheckpointStore,
  OperationOptions,
  PartitionOwnership,
  Checkpoint as StoredCheckpoint,
} from '@azure/event-hubs';
import { redact } from '../azure/redact.js';
import type { Checkpoint, Position } from '../engine/reading/transport.js';
import { type Clock, systemClock } from '../support/clock.js';
import { isRetryable, messageOf, RxhubError } from '../support/errors.js';
import { coalesce } from '../support/turns.js';
import type { GroupName } from './group-name.js';
import { LocalStore } from './local-store.js';
import { usablePosition } from './stored-position.js';

/** Longer than the blob store's own limit, whose error says more. */
const CALL_TIMEOUT_MS = 15_000;

/**
 * An SDK store holds only checkpoints and ownership. So a group's first start is kept as an ownership record of another
 * group, which no processor lists, and whose name no real group can have. Its owner is the count of partitions.
 */
const FIRST_START = { groupSuffix: '~rxhub', partitionId: 'first-partitions-v1' };

/** One consumer group's part of any SDK store. Every call ends in time, and fails with a diagnosed error. */
export class GroupStore {
  readonly #store: CheckpointStore;
  readonly #name: GroupName;
  readonly #clock: Clock;
  readonly #calls: Set<AbortController> = new Set();
  #state: 'untried' | 'proven' | 'closed' = 'untried';
  /** A store can only list all partitions, so those that start together share a listing. */
  readonly #checkpoints: () => Promise<readonly StoredCheckpoint[]>;
  readonly ownerships: () => Promise<readonly PartitionOwnership[]>;

  constructor(store: CheckpointStore, name: GroupName, clock: Clock = systemClock) {
    this.#clock = clock;
    this.#store = store;
    this.#name = name;
    const names = [name.fullyQualifiedNamespace, name.eventHubName, name.consumerGroup] as const;
    this.#checkpoints = coalesce(() => this.#call((options) => store.listCheckpoints(...names, options)));
    this.ownerships = coalesce(() => this.#call((options) => store.listOwnership(...names, options)));
  }

  async load(partitionId: string): Promise<Checkpoint | undefined> {
    const stored = (await this.#checkpoints()).find((checkpoint) => checkpoint.partitionId === partitionId);
    return stored && usablePosition(stored);
  }

  save(partitionId: string, { sequenceNumber, offset }: Position): Promise<void> {
    const checkpoint = { ...this.#name, partitionId, sequenceNumber, offset };
    return this.#call((options) => this.#store.updateCheckpoint(checkpoint, options));
  }

  /** False if the record has changed since it had `etag`. One partition a call, so a failure hides no success. */
  async claim(partitionId: string, ownerId: string, etag: string | undefined): Promise<boolean> {
    const claim = { ...this.#name, partitionId, ownerId, etag };
    return (await this.#call((options) => this.#store.claimOwnership([claim], options))).length > 0;
  }

  /** How many partitions the hub had at the group's first start, if that is on record. */
  async firstPartitionCount(): Promise<number | undefined> {
    const store = this.#store;
    if (store instanceof LocalStore) return this.#call(() => store.firstPartitionCount(this.#name));
    const { fullyQualifiedNamespace: namespace, eventHubName, consumerGroup, partitionId } = this.#firstStart;
    const records = await this.#call((options) => store.listOwnership(namespace, eventHubName, consumerGroup, options));
    return Number(records.find((record) => record.partitionId === partitionId)?.ownerId) || undefined;
  }

  async recordFirstPartitionCount(count: number): Promise<void> {
    const store = this.#store;
    if (store instanceof LocalStore) await this.#call(() => store.recordFirstPartitionCount(this.#name, count));
    else
      await this.#call((options) => store.claimOwnership([{ ...this.#firstStart, ownerId: String(count) }], options));
  }

  get #firstStart(): GroupName & { readonly partitionId: string } {
    const { groupSuffix, partitionId } = FIRST_START;
    return { ...this.#name, consumerGroup: this.#name.consumerGroup + groupSuffix, partitionId };
  }

  /** Ends the calls in flight, and refuses later ones. */
  close(): void {
    this.#state = 'closed';
    for (const call of this.#calls) call.abort(closed());
  }

  async #call<T>(request: (options: OperationOptions) => Promise<T>): Promise<T> {
    if (this.#state === 'closed') throw closed();
    const call = new AbortController();
    const timer = this.#clock.after(CALL_TIMEOUT_MS, () => call.abort(timedOut()));
    this.#calls.add(call);
    try {
      // A store need not heed the signal.
      const result = await new Promise<T>((resolve, reject) => {
        call.signal.addEventListener('abort', () => reject(call.signal.reason));
        request({ abortSignal: call.signal }).then(resolve, reject);
      });
      if (this.#state === 'untried') this.#state = 'proven';
      return result;
    } catch (error) {
      throw this.#diagnose(error);
    } finally {
      timer.cancel();
      this.#calls.delete(call);
    }
  }

  /** Of someone else's store we know only this: if it has worked, it may work again. */
  #diagnose(error: unknown): RxhubError {
    if (error instanceof RxhubError) return error;
    return new RxhubError('checkpoint-store-failed', `The checkpoint store failed: ${redact(messageOf(error))}`, {
      kind: this.#state === 'proven' || isRetryable(error, false) ? 'weather' : 'access',
      setting: 'checkpoints',
    });
  }
}

function timedOut(): RxhubError {
  return new RxhubError('checkpoint-store-timeout', `The checkpoint store gave no answer in ${CALL_TIMEOUT_MS} ms.`, {
    kind: 'weather',
    setting: 'checkpoints',
  });
}

function closed(): RxhubError {
  return new RxhubError('closed', 'The source has left its consumer group.');
}
