import type { CheckpointStore, PartitionOwnership } from '@azure/event-hubs';
import { groupIsLive, type PositionEditor } from '../engine/reading/positions.js';
import type { Commit } from '../engine/reading/transport.js';
import type { GroupContext } from './checkpoints.js';
import { FileStore } from './file.js';
import { StoreClient } from './store-client.js';

/** Always the same, so that a move which was cut short can be made again at once. */
const EDITOR = 'rxhub-checkpoints';

type Release = () => Promise<void>;

/** Moves checkpoints as a new owner would: it claims and fences, so a reader that was only paused cannot undo the move. */
export function storeEditor(
  store: CheckpointStore,
  group: Omit<GroupContext, 'call'>,
  expiryMs: number,
): PositionEditor {
  const { name, clock } = group;
  const { ownerships, checkpoints } = new StoreClient(store, group);
  const isLive = ({ ownerId, lastModifiedTimeInMs = 0 }: PartitionOwnership): boolean =>
    Boolean(ownerId) && ownerId !== EDITOR && clock.wallTime() - lastModifiedTimeInMs < expiryMs;

  async function idleRecords(): Promise<readonly PartitionOwnership[]> {
    const records = await ownerships.list();
    if (records.some(isLive)) throw groupIsLive(name.consumerGroup, expiryMs);
    return records;
  }

  async function lock(file: FileStore): Promise<Release> {
    return (await file.tryLock(name)) ?? Promise.reject(groupIsLive(name.consumerGroup));
  }

  async function claim(partitionIds: Iterable<string>): Promise<void> {
    const etags = new Map((await idleRecords()).map(({ partitionId, etag }) => [partitionId, etag]));
    for (const id of partitionIds) {
      if (!(await ownerships.write(id, EDITOR, etags.get(id)))) throw groupIsLive(name.consumerGroup, expiryMs);
    }
  }

  async function release(): Promise<void> {
    const ours = (await ownerships.list()).filter(({ ownerId }) => ownerId === EDITOR);
    for (const { partitionId, etag } of ours) await ownerships.write(partitionId, '', etag);
  }

  async function write(commits: ReadonlyMap<string, Commit>): Promise<void> {
    const requireIdle = async (): Promise<void> => void (await idleRecords());
    for (const [id, commit] of commits) await (await checkpoints.fence(id, requireIdle)).commit(commit);
  }

  return {
    async requireIdle() {
      if (store instanceof FileStore) await (await lock(store))();
      else await idleRecords();
    },
    async move(commits, prepare) {
      const unlock = store instanceof FileStore ? await lock(store) : undefined;
      try {
        if (!unlock) await claim(commits.keys());
        await prepare();
        await write(commits);
      } finally {
        // A claim that is left behind expires.
        await (unlock ?? release)().catch(() => {});
      }
    },
  };
}
