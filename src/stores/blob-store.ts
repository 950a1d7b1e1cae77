import type { Checkpoint, CheckpointStore, OperationOptions, PartitionOwnership } from '@azure/event-hubs';
import { RxhubError } from '../support/errors.js';
import type { BlobRecord, Container } from './blob-container.js';
import { BlobFolders } from './blob-folders.js';
import { readLegacyCheckpoints } from './blob-legacy.js';
import { type GroupName, groupKey } from './group-name.js';

const MAX_WRITE_ATTEMPTS = 4;

/**
 * The Azure SDKs' layout: empty blobs at `<host>/<hub>/<group>/{checkpoint,ownership}/<partition>`, with all state in
 * their metadata. Unlike the JavaScript SDK's store, it reads every SDK's dialect, and only one first claim can win.
 */
export class BlobStore implements CheckpointStore {
  readonly #container: Container;
  readonly #groups: Map<string, BlobFolders> = new Map();
  /** By path: the version of each checkpoint that we last listed or wrote. */
  readonly #checkpointEtags: Map<string, string | undefined> = new Map();

  constructor(container: Container) {
    this.#container = container;
  }

  /** A half that the writer left out is an empty offset, or a sequence number of NaN. */
  async listCheckpoints(
    fullyQualifiedNamespace: string,
    eventHubName: string,
    consumerGroup: string,
    options: OperationOptions = {},
  ): Promise<Checkpoint[]> {
    const group = { fullyQualifiedNamespace, eventHubName, consumerGroup };
    const folders = this.#foldersOf(group);
    const current = await folders.list('checkpoint/', options);
    for (const { folder, name, etag } of current) this.#checkpointEtags.set(`${folder}checkpoint/${name}`, etag);
    const superseded = new Set(current.map(({ name }) => name));
    const legacy = (await folders.list('', options)).filter(({ name }) => !superseded.has(name));
    const positions = [...current.map(positionOf), ...(await readLegacyCheckpoints(this.#container, legacy, options))];
    return positions.map((position) => ({ ...group, ...position }));
  }

  /**
   * Never goes back past a position that it has not seen. So a former owner's write, or one that lands after its
   * timeout, does not undo later progress, while whoever has listed a checkpoint may still rewind it.
   */
  async updateCheckpoint(checkpoint: Checkpoint, options: OperationOptions = {}): Promise<void> {
    const { partitionId, offset, sequenceNumber } = checkpoint;
    const path = `${this.#foldersOf(checkpoint).homeOf(partitionId)}checkpoint/${partitionId}`;
    const metadata = { offset: String(offset), sequencenumber: String(sequenceNumber) };
    let etag = this.#checkpointEtags.get(path);
    for (let attempt = 0; attempt < MAX_WRITE_ATTEMPTS; attempt++) {
      const written = await this.#container.writeIf(path, metadata, etag, options);
      if (written) return void this.#checkpointEtags.set(path, written.etag);
      const current = await this.#container.inspect(path, options);
      if (current && positionOf(current).sequenceNumber > sequenceNumber) return;
      etag = current?.etag;
    }
    throw new RxhubError('checkpoint-contended', `Another reader keeps writing the blob ${path}.`, { kind: 'weather' });
  }

  async listOwnership(
    fullyQualifiedNamespace: string,
    eventHubName: string,
    consumerGroup: string,
    options: OperationOptions = {},
  ): Promise<PartitionOwnership[]> {
    const group = { fullyQualifiedNamespace, eventHubName, consumerGroup };
    const folders = this.#foldersOf(group);
    const records = await folders.list('ownership/', options);
    folders.follow(records);
    return records.map(({ name, metadata, etag, modifiedAt }) => ({
      ...group,
      partitionId: name,
      ownerId: metadata.ownerid ?? '',
      etag,
      lastModifiedTimeInMs: modifiedAt,
    }));
  }

  async claimOwnership(claims: PartitionOwnership[], options: OperationOptions = {}): Promise<PartitionOwnership[]> {
    const attempts = claims.map(async (claim): Promise<PartitionOwnership[]> => {
      const path = `${this.#foldersOf(claim).homeOf(claim.partitionId)}ownership/${claim.partitionId}`;
      const written = await this.#container.writeIf(path, { ownerid: claim.ownerId }, claim.etag, options);
      return written ? [{ ...claim, etag: written.etag, lastModifiedTimeInMs: written.modifiedAt }] : [];
    });
    return (await Promise.all(attempts)).flat();
  }

  #foldersOf(group: GroupName): BlobFolders {
    const folders = this.#groups.get(groupKey(group)) ?? new BlobFolders(this.#container, group);
    this.#groups.set(groupKey(group), folders);
    return folders;
  }
}

function positionOf({ name, metadata }: BlobRecord): Omit<Checkpoint, keyof GroupName> {
  const digits = metadata.sequencenumber?.trim();
  return { partitionId: name, offset: metadata.offset ?? '', sequenceNumber: digits ? Number(digits) : Number.NaN };
}
