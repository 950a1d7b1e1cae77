import type { CheckpointStore, OperationOptions, PartitionOwnership } from '@azure/event-hubs';
import type { Checkpoint, Fence, Position } from '../engine/reading/transport.js';
import { RxhubError } from '../support/errors.js';
import { coalesce } from '../support/turns.js';
import { type BlobRecord, type Container, Folder, type Metadata } from './blob-container.js';
import type { Checkpoints, GroupContext, GroupName, Names } from './checkpoints.js';
import { FencingStore, groupKey, groupNamed, namesOf, usableCheckpoint } from './checkpoints.js';
import { fitsHub, isLease, readLease } from './processor-host.js';

type SdkCheckpoint = Parameters<CheckpointStore['updateCheckpoint']>[0];
type Etag = BlobRecord['etag'];
type ListArguments = [...Names, options?: OperationOptions];

const MAX_WRITE_ATTEMPTS = 4;
/** A fence rewrites a checkpoint, so it keeps under this key when the position was written. Any commit drops it. */
const WRITTEN_BY = 'rxhubwrittenbyv1';
const VERSIONED_INTERVAL_MS = 60_000;

/**
 * The Azure SDKs' layout: empty blobs at `<host>/<hub>/<group>/{checkpoint,ownership}/<partition>`, with all state in
 * their metadata. Unlike the JavaScript SDK's store, it reads every SDK's dialect, and only one first claim can win.
 */
export class BlobStore extends FencingStore implements CheckpointStore {
  readonly #container: Container;
  readonly #folders: Map<string, Folder> = new Map();

  constructor(container: Container) {
    super();
    this.#container = container;
  }

  override checkpointsOf(group: GroupContext): Checkpoints {
    return new BlobCheckpoints(this.#container, this.#folderOf(group.name), group);
  }

  /** A half that the writer left out is an empty offset, or a sequence number of NaN. */
  async listCheckpoints(...[host, hub, consumerGroup, options = {}]: ListArguments): Promise<SdkCheckpoint[]> {
    const group = groupNamed(host, hub, consumerGroup);
    const folder = this.#folderOf(group);
    const blobs = await folder.list('checkpoint/', options);
    const found = new Map(blobs.map((blob) => [blob.name, checkpointIn(blob)]));
    for (const lease of (await folder.list('', options)).filter(isLease)) {
      if (!found.has(lease.name)) found.set(lease.name, await readLease(this.#container, lease, options));
    }
    return [...found].flatMap(([partitionId, checkpoint]) => {
      const { offset = '', sequenceNumber = Number.NaN } = checkpoint ?? {};
      return checkpoint ? [{ ...group, partitionId, offset, sequenceNumber }] : [];
    });
  }

  /** Unconditional, as in the SDKs' stores. A source commits through its fence instead. */
  updateCheckpoint(checkpoint: SdkCheckpoint, options: OperationOptions = {}): Promise<void> {
    const path = this.#folderOf(checkpoint).pathOf('checkpoint/', checkpoint.partitionId);
    return this.#container.write(path, metadataOf(checkpoint), options);
  }

  async listOwnership(...[host, hub, consumerGroup, options = {}]: ListArguments): Promise<PartitionOwnership[]> {
    const group = groupNamed(host, hub, consumerGroup);
    const records = await this.#folderOf(group).listOwnership(options);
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
      const path = this.#folderOf(claim).pathOf('ownership/', claim.partitionId);
      const written = await this.#container.writeIf(path, { ownerid: claim.ownerId }, claim.etag, options);
      return written ? [{ ...claim, etag: written.etag, lastModifiedTimeInMs: written.modifiedAt }] : [];
    });
    return (await Promise.all(attempts)).flat();
  }

  #folderOf(group: GroupName): Folder {
    const folder = this.#folders.get(groupKey(group)) ?? new Folder(this.#container, namesOf(group));
    this.#folders.set(groupKey(group), folder);
    return folder;
  }
}

/**
 * A fence is the etag that a tenure's own last write gave the checkpoint blob. A new owner rewrites the blob, which
 * voids every write that is conditional on an older etag, however late it lands.
 *
 * An etag that was only read is used in one way: read it, then have the store confirm our ownership, then write. Any
 * later owner claims after that confirmation, so its fence either fails our write or comes after it.
 */
class BlobCheckpoints implements Checkpoints {
  /** Partitions that start together share these listings. */
  readonly #blobs: () => Promise<BlobRecord[]>;
  readonly #leases: () => Promise<BlobRecord[]>;
  readonly #hublessLeases: () => Promise<BlobRecord[]>;
  #hasToldOfVersions: boolean = false;

  constructor(
    private readonly container: Container,
    private readonly folder: Folder,
    private readonly group: GroupContext,
  ) {
    const { call } = group;
    const hubless = new Folder(container, [group.name.consumerGroup]);
    this.#blobs = coalesce(() => call((options) => folder.list('checkpoint/', options)));
    this.#leases = coalesce(() => call((options) => folder.list('', options)));
    this.#hublessLeases = coalesce(() => call((options) => hubless.list('', options)));
  }

  async load(partitionId: string): Promise<Checkpoint | undefined> {
    const blob = await this.#blobOf(partitionId);
    return blob ? checkpointIn(blob) : this.#loadLease(partitionId);
  }

  async fence(partitionId: string, requireOwnership: () => Promise<void>): Promise<Fence> {
    const { container } = this;
    const { call } = this.group;
    const path = this.folder.pathOf('checkpoint/', partitionId);
    const inspect = async (): Promise<Etag> => (await call((options) => container.inspect(path, options)))?.etag;
    let ownEtag: Etag;
    const write = async (metadata: Metadata, etag: Etag): Promise<boolean> => {
      const written = await call((options) => container.writeIf(path, metadata, etag, options));
      ownEtag = written?.etag;
      this.#tellOfVersions();
      return written !== undefined;
    };

    let checkpoint: Checkpoint | undefined;
    await untilWritten(path, async () => {
      const blob = await this.#blobOf(partitionId);
      checkpoint = blob ? checkpointIn(blob) : await this.#loadLease(partitionId, requireOwnership);
      // A blob with no position would break the SDKs' listings. Without one, the first commit has to ask instead.
      if (!blob) return true;
      const seen = blob.path === path ? blob.etag : await inspect();
      await requireOwnership();
      return write({ ...blob.metadata, [WRITTEN_BY]: String(writtenBy(blob)) }, seen);
    });

    return {
      checkpoint,
      get minIntervalMs() {
        return container.keepsVersions ? VERSIONED_INTERVAL_MS : undefined;
      },
      // Besides a new owner, a stock processor's last write, or our own whose answer was lost, changes the etag.
      commit: ({ position }) =>
        untilWritten(path, async () => {
          if (ownEtag !== undefined) return write(metadataOf(position), ownEtag);
          const seen = await inspect();
          await requireOwnership();
          return write(metadataOf(position), seen);
        }),
    };
  }

  async #blobOf(partitionId: string): Promise<BlobRecord | undefined> {
    return (await this.#blobs()).find(({ name }) => name === partitionId);
  }

  /** `requireOwnership` is given by the partition's owner. */
  async #loadLease(partitionId: string, requireOwnership?: () => Promise<void>): Promise<Checkpoint | undefined> {
    const listings = await Promise.all([this.#leases(), this.#hublessLeases()]);
    const [named, hubless] = listings.map((blobs) => blobs.find((blob) => blob.name === partitionId && isLease(blob)));
    const blob = named ?? hubless;
    const lease = blob && (await this.group.call((options) => readLease(this.container, blob, options)));
    if (!lease || named) return lease;
    await requireOwnership?.();
    if (await fitsHub(lease, partitionId, this.group, requireOwnership !== undefined)) return lease;
    const problem = `The processor host's lease ${blob.path} matches no event of partition ${partitionId}`;
    if (requireOwnership) this.#warn(`${problem}. It is taken to be another hub's, and is not used.`);
    return undefined;
  }

  #tellOfVersions(): void {
    if (this.#hasToldOfVersions || !this.container.keepsVersions) return;
    this.#hasToldOfVersions = true;
    this.#warn(
      'The storage account has blob versioning on, so it keeps, and charges for, a version of every checkpoint. Each ' +
        `partition is therefore checkpointed at most once in ${VERSIONED_INTERVAL_MS / 1000} s, and a crash may repeat ` +
        'that much. Keep checkpoints in an account with versioning off.',
    );
  }

  #warn(message: string): void {
    this.group.logger.warn({ source: this.group.name.eventHubName }, message);
  }
}

async function untilWritten(path: string, attempt: () => Promise<boolean>): Promise<void> {
  for (let count = 0; count < MAX_WRITE_ATTEMPTS; count++) if (await attempt()) return;
  throw new RxhubError('checkpoint-contended', `Another reader keeps writing the blob ${path}.`, { kind: 'weather' });
}

function metadataOf({ offset, sequenceNumber }: Position): Metadata {
  return { offset: String(offset), sequencenumber: String(sequenceNumber) };
}

function checkpointIn(blob: BlobRecord): Checkpoint | undefined {
  const { offset, sequencenumber } = blob.metadata;
  return usableCheckpoint({ offset, sequenceNumber: sequencenumber }, writtenBy(blob));
}

/** The hub was there when its position was written. */
function writtenBy(blob: BlobRecord): number {
  return Number(blob.metadata[WRITTEN_BY]) || blob.writtenBy;
}
