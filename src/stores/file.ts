import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { Checkpoint, CheckpointStore } from '@azure/event-hubs';
import { z } from 'zod';
import { hasCode, messageOf, RxhubError } from '../support/errors.js';
import { parseOptions } from '../support/options.js';
import { coalesce } from '../support/turns.js';
import { type GroupName, groupKey, partitionKeyOf } from './group-name.js';
import { LocalStore } from './local-store.js';
import { updateFile } from './update-file.js';

export interface FileCheckpointsOptions {
  /** A JSON file, made with its folders at the first start. Several hubs and consumer groups may share it. */
  readonly path: string;
}

type Checkpoints = Map<string, Checkpoint>;

const VERSION = 1;
/** Failures that waiting does not cure, unlike a full disk. */
const BAD_PATH_CODES: readonly string[] = ['EACCES', 'EPERM', 'EROFS', 'EISDIR', 'ENOTDIR', 'EEXIST', 'ENAMETOOLONG'];

const optionsSchema = z.strictObject({ path: z.string().min(1) });
const groupShape = { fullyQualifiedNamespace: z.string(), eventHubName: z.string(), consumerGroup: z.string() };
const entrySchema = z.object({
  ...groupShape,
  partitionId: z.string(),
  sequenceNumber: z.int().min(-1),
  offset: z.string(),
});
const fileSchema = z.object({
  version: z.literal(VERSION),
  checkpoints: z.array(entrySchema),
  firstStarts: z.array(z.object({ ...groupShape, partitionCount: z.int().min(1) })).optional(),
});

type Content = z.output<typeof fileSchema>;

/** Keeps positions in a file, for a single reader: it reads every partition, and starts at once after a crash. */
export function fileCheckpoints(options: FileCheckpointsOptions): CheckpointStore {
  return new FileStore(resolve(parseOptions('fileCheckpoints', optionsSchema, options).path));
}

class FileStore extends LocalStore {
  readonly #path: string;
  readonly #flush: () => Promise<void> = coalesce(() => this.#write());
  #unwritten: Checkpoints = new Map();
  /** For each partition that we write, the positions that the file may hold unless someone else writes it too. */
  readonly #expected: Map<string, readonly (number | undefined)[]> = new Map();

  constructor(path: string) {
    super();
    this.#path = path;
  }

  override async updateCheckpoint(checkpoint: Checkpoint): Promise<void> {
    this.#unwritten.set(partitionKeyOf(checkpoint), parseOptions('updateCheckpoint', entrySchema, checkpoint));
    await this.#flush();
  }

  override async firstPartitionCount(group: GroupName): Promise<number | undefined> {
    const { firstStarts = [] } = await this.#read();
    return firstStarts.find((start) => groupKey(start) === groupKey(group))?.partitionCount;
  }

  override recordFirstPartitionCount(group: GroupName, partitionCount: number): Promise<void> {
    return this.#update(({ firstStarts = [] }) => ({ firstStarts: [...firstStarts, { ...group, partitionCount }] }));
  }

  protected override async allCheckpoints(): Promise<Iterable<Checkpoint>> {
    return byPartition((await this.#read()).checkpoints).values();
  }

  async #read(): Promise<Content> {
    try {
      return parse(this.#path, await readFile(this.#path));
    } catch (error) {
      if (hasCode(error, 'ENOENT')) return { version: VERSION, checkpoints: [] };
      throw diagnose(this.#path, error);
    }
  }

  async #write(): Promise<void> {
    const updates = this.#unwritten;
    this.#unwritten = new Map();
    await this.#update(({ checkpoints }) => ({ checkpoints: this.#merge(byPartition(checkpoints), updates) }));
    for (const [key, { sequenceNumber }] of updates) this.#expected.set(key, [sequenceNumber]);
  }

  async #update(change: (content: Content) => Partial<Content>): Promise<void> {
    try {
      await updateFile(this.#path, async () => {
        const content = await this.#read();
        return `${JSON.stringify({ ...content, ...change(content) }, undefined, 2)}\n`;
      });
    } catch (error) {
      throw diagnose(this.#path, error);
    }
  }

  #merge(checkpoints: Checkpoints, updates: Checkpoints): Checkpoint[] {
    for (const [key, update] of updates) {
      const stored = checkpoints.get(key)?.sequenceNumber;
      const isForeign = stored !== undefined && this.#expected.get(key)?.includes(stored) === false;
      if (isForeign) {
        // Said once: a new subscription starts from what the file holds.
        this.#expected.clear();
        throw conflict(this.#path, update);
      }
      // A write that fails may have landed all the same.
      this.#expected.set(key, [stored, update.sequenceNumber]);
      checkpoints.set(key, update);
    }
    return [...checkpoints.values()];
  }
}

function byPartition(checkpoints: readonly Checkpoint[]): Checkpoints {
  return new Map(checkpoints.map((checkpoint) => [partitionKeyOf(checkpoint), checkpoint]));
}

function parse(path: string, bytes: Buffer): Content {
  let content: unknown;
  try {
    content = JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    // The parser's message quotes the text, and a mistyped path may name a file of secrets.
    throw damaged(path, bytes.length === 0 ? 'it is empty' : 'it is not valid JSON');
  }
  const { version } = Object(content);
  if (typeof version === 'number' && version > VERSION) {
    throw new RxhubError('checkpoint-file-too-new', `${path} has format ${version}; this rxhub reads ${VERSION}.`, {
      setting: 'path',
      cure: 'Upgrade rxhub.',
    });
  }
  const result = fileSchema.safeParse(content);
  if (result.success) return result.data;
  throw damaged(path, `${result.error.issues[0]?.path.join('.') || 'its content'} is missing or wrong`);
}

function damaged(path: string, fault: string): RxhubError {
  return new RxhubError('checkpoint-damaged', `${path} is not a usable checkpoint file: ${fault}.`, {
    setting: 'path',
    cure: 'Restore or mend it, or delete it to begin again from startPosition.',
  });
}

function conflict(path: string, { eventHubName, consumerGroup, partitionId }: Checkpoint): RxhubError {
  const partition = `partition ${partitionId} of ${eventHubName} (group ${consumerGroup})`;
  return new RxhubError(
    'checkpoint-file-conflict',
    `Another reader has moved the position of ${partition} in ${path}.`,
    {
      setting: 'path',
      cure: 'Give each reader its own consumer group or file, or use blobCheckpoints to share the work between replicas.',
    },
  );
}

function diagnose(path: string, error: unknown): RxhubError {
  if (error instanceof RxhubError) return error;
  return new RxhubError('checkpoint-file-failed', `Cannot use the checkpoint file ${path}: ${messageOf(error)}.`, {
    kind: BAD_PATH_CODES.some((code) => hasCode(error, code)) ? 'access' : 'weather',
    setting: 'path',
    cure: 'Name a file in a folder that this process may write to, on a disk with free space.',
    cause: error,
  });
}
