import type { CheckpointStore, PartitionOwnership } from '@azure/event-hubs';
import { redact } from '../azure/redact.js';
import { withDeadline } from '../support/deadline.js';
import { isRetryable, messageOf, RxhubError } from '../support/errors.js';
import { coalesce } from '../support/turns.js';
import type { Checkpoints, GroupContext, GroupName } from './checkpoints.js';
import { FencingStore, namesOf, notesOf, usableCheckpoint } from './checkpoints.js';
import { FileStore } from './file.js';

/** Longer than the blob store's own limit, whose error says more. */
const CALL_TIMEOUT_MS = 15_000;

/** The note whose owner is the count of partitions at the group's first start. */
const FIRST_PARTITIONS = 'first-partitions-v1';

/** One group's ownership records. */
export interface Records {
  list(): Promise<readonly PartitionOwnership[]>;
  /** False if the record has changed since it had `etag`. One record a call, so a failure hides no success. */
  write(name: string, ownerId: string, etag: string | undefined): Promise<boolean>;
}

/** Reaches one consumer group's part of any SDK store. Every call ends in time, and fails with a diagnosed error. */
export class StoreClient {
  readonly checkpoints: Checkpoints;
  readonly ownerships: Records;
  /** An SDK store holds only checkpoints and ownership, so what else we keep is the ownership of another group. */
  readonly notes: Records;
  #hasWorked: boolean = false;

  constructor(
    private readonly store: CheckpointStore,
    private readonly group: Omit<GroupContext, 'call'>,
  ) {
    const { name } = group;
    const context = { ...group, call: this.#call };
    this.checkpoints = store instanceof FencingStore ? store.checkpointsOf(context) : this.#sdkCheckpoints();
    this.ownerships = this.#recordsOf(name);
    this.notes = this.#recordsOf(notesOf(name));
  }

  /** How many partitions the hub had at the group's first start, if that was on record. If not, `present` goes there. */
  async firstPartitionCount(present: number | undefined): Promise<number | undefined> {
    const { store, notes } = this;
    if (store instanceof FileStore) return this.#call(() => store.firstPartitionCount(this.group.name, present));
    const recorded = Number((await notes.list()).find(({ partitionId }) => partitionId === FIRST_PARTITIONS)?.ownerId);
    if (!recorded && present !== undefined) await notes.write(FIRST_PARTITIONS, String(present), undefined);
    return recorded || undefined;
  }

  #recordsOf(name: GroupName): Records {
    return {
      list: coalesce(() => this.#call((options) => this.store.listOwnership(...namesOf(name), options))),
      write: async (partitionId, ownerId, etag) => {
        const claim = { ...name, partitionId, ownerId, etag };
        return (await this.#call((options) => this.store.claimOwnership([claim], options))).length > 0;
      },
    };
  }

  /** Such a store writes unconditionally. Asking before each write leaves only one that is already on its way. */
  #sdkCheckpoints(): Checkpoints {
    const { name } = this.group;
    // A store can only list all partitions, so those that start together share a listing.
    const list = coalesce(() => this.#call((options) => this.store.listCheckpoints(...namesOf(name), options)));
    const load: Checkpoints['load'] = async (id) =>
      usableCheckpoint((await list()).find(({ partitionId }) => partitionId === id));
    return {
      load,
      fence: async (partitionId, requireOwnership) => ({
        checkpoint: await load(partitionId),
        commit: async ({ position: { sequenceNumber, offset } }) => {
          await requireOwnership();
          const checkpoint = { ...name, partitionId, sequenceNumber, offset };
          await this.#call((options) => this.store.updateCheckpoint(checkpoint, options));
        },
      }),
    };
  }

  readonly #call: GroupContext['call'] = async (request) => {
    const { clock, signal } = this.group;
    try {
      const limit = { ms: CALL_TIMEOUT_MS, clock, signal, late: timedOut };
      const result = await withDeadline(limit, (deadline) => request({ abortSignal: deadline.signal }));
      this.#hasWorked = true;
      return result;
    } catch (error) {
      if (error instanceof RxhubError) throw error;
      // Of someone else's store we know only this: if it has worked, it may work again.
      const kind = this.#hasWorked || isRetryable(error, false) ? 'weather' : 'access';
      const problem = `The checkpoint store failed: ${redact(messageOf(error))}`;
      throw new RxhubError('checkpoint-store-failed', problem, { kind, setting: 'checkpoints' });
    }
  };
}

function timedOut(): RxhubError {
  const problem = `The checkpoint store gave no answer in ${CALL_TIMEOUT_MS} ms.`;
  return new RxhubError('checkpoint-store-timeout', problem, { kind: 'weather', setting: 'checkpoints' });
}
