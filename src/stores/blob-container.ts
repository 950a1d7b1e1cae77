import { buffer } from 'node:stream/consumers';
import type { OperationOptions } from '@azure/event-hubs';
import type { BlobItem, BlockBlobUploadResponse, ContainerClient } from '@azure/storage-blob';
import { systemClock } from '../support/clock.js';
import { withDeadline } from '../support/deadline.js';
import { hasCode } from '../support/errors.js';

export const VERSIONED_INTERVAL_MS = 60_000;
const REQUEST_TIMEOUT_MS = 10_000;
/** Someone else wrote, made or removed the blob first. */
const LOST_RACE_CODES: readonly string[] = ['ConditionNotMet', 'BlobAlreadyExists', 'BlobNotFound'];

/** How soon a processor that starts under another spelling is noticed. Each search costs a listing for each level. */
const SEARCH_INTERVAL_MS = 30_000;

export type Etag = string | undefined;
export type Metadata = Readonly<Record<string, string>>;

export interface BlobRecord {
  readonly path: string;
  /** Within its folder. */
  readonly name: string;
  readonly etag: Etag;
  /** By the service's clock, in whole seconds' worth of milliseconds. */
  readonly modifiedAt: number;
  /** With keys in lower case: Go's HTTP client capitalises them, and listings keep that. */
  readonly metadata: Metadata;
  /** No earlier than its last write, which the service dates in whole seconds. */
  readonly writtenBy: number;
  readonly byteLength: number;
}

type BlobVersion = Pick<BlobRecord, 'etag' | 'modifiedAt'>;
type Written = Pick<BlockBlobUploadResponse, 'etag' | 'lastModified' | 'versionId'>;
type Send<T> = (client: ContainerClient, options: { abortSignal: AbortSignal }) => Promise<T>;

/** The few requests that checkpoints and state need. Each ends in time, and fails with a diagnosed error. */
export class Container {
  /** Whether the account has blob versioning on, as the answer to the last write showed. */
  keepsVersions: boolean = false;
  #client: Promise<ContainerClient> | undefined;

  /** @param address For messages, and so with no SAS. */
  constructor(
    readonly address: string,
    private readonly connect: () => Promise<ContainerClient>,
    private readonly diagnose: (error: unknown) => Error,
  ) {}

  /** The least time between routine writes of one blob, where each leaves a version to pay for. */
  get minIntervalMs(): number | undefined {
    return this.keepsVersions ? VERSIONED_INTERVAL_MS : undefined;
  }

  /** Each of the `folders` ends in a slash. */
  list(prefix: string, caller: OperationOptions): Promise<{ blobs: BlobRecord[]; folders: string[] }> {
    return this.#request(caller, async (client, options) => {
      const blobs: BlobRecord[] = [];
      const folders: string[] = [];
      for await (const item of client.listBlobsByHierarchy('/', { ...options, prefix, includeMetadata: true })) {
        const name = item.name.slice(prefix.length);
        if (item.kind === 'prefix') folders.push(name);
        else blobs.push(recordOf(name, item));
      }
      return { blobs, folders };
    });
  }

  read(path: string, maxBytes: number, caller: OperationOptions): Promise<Buffer> {
    return this.#request(caller, async (client, options) => {
      const { readableStreamBody } = await client.getBlobClient(path).download(0, maxBytes, options);
      return bytesOf(readableStreamBody);
    });
  }

  async write(path: string, metadata: Metadata, caller: OperationOptions): Promise<void> {
    if (await this.writeIf(path, metadata, '*', caller)) return;
    await this.#request(caller, (client, options) =>
      client.getBlockBlobClient(path).upload('', 0, { ...options, metadata }),
    );
  }

  /** Writes only if the blob still has `etag` or, given none, does not exist. Undefined if that is not so. */
  writeIf(path: string, metadata: Metadata, etag: Etag, caller: OperationOptions): Promise<BlobVersion | undefined> {
    return this.#conditionally(caller, (client, options) => {
      const blob = client.getBlockBlobClient(path);
      return etag
        ? blob.setMetadata(metadata, { ...options, conditions: { ifMatch: etag } })
        : blob.upload('', 0, { ...options, metadata, conditions: { ifNoneMatch: '*' } });
    });
  }

  /** As `writeIf`, for a blob's content. */
  uploadIf(path: string, bytes: Buffer, etag: Etag): Promise<BlobVersion | undefined> {
    const conditions = etag ? { ifMatch: etag } : { ifNoneMatch: '*' };
    return this.#conditionally({}, (client, options) =>
      client.getBlockBlobClient(path).upload(bytes, bytes.length, { ...options, conditions }),
    );
  }

  /** Undefined if there is no such blob. */
  download(path: string): Promise<{ bytes: Buffer; etag: Etag } | undefined> {
    return this.#request({}, async (client, options) => {
      try {
        const { readableStreamBody, etag } = await client.getBlobClient(path).download(0, undefined, options);
        return { bytes: await bytesOf(readableStreamBody), etag };
      } catch (error) {
        if (hasCode(error, 'BlobNotFound')) return undefined;
        throw error;
      }
    });
  }

  async delete(path: string): Promise<void> {
    await this.#request({}, (client, options) =>
      client.getBlobClient(path).deleteIfExists({ ...options, deleteSnapshots: 'include' }),
    );
  }

  #conditionally(caller: OperationOptions, write: Send<Written>): Promise<BlobVersion | undefined> {
    return this.#request(caller, async (client, options) => {
      try {
        const written = await write(client, options);
        this.keepsVersions = written.versionId !== undefined;
        return { etag: written.etag, modifiedAt: written.lastModified?.getTime() ?? systemClock.wallTime() };
      } catch (error) {
        if (LOST_RACE_CODES.some((code) => hasCode(error, code))) return undefined;
        throw error;
      }
    });
  }

  async #request<T>({ abortSignal: signal }: OperationOptions, send: Send<T>): Promise<T> {
    const request = new AbortController();
    const abort = (): void => request.abort();
    signal?.addEventListener('abort', abort);
    if (signal?.aborted) abort();
    try {
      const limit = { ms: REQUEST_TIMEOUT_MS, signal: request.signal, late: timedOut };
      return await withDeadline(limit, async (deadline) => {
        this.#client ??= this.connect();
        return send(await this.#client, { abortSignal: deadline.signal });
      });
    } catch (error) {
      // The SDK's processors know their own abort by its name.
      throw signal?.aborted ? error : this.diagnose(error);
    } finally {
      signal?.removeEventListener('abort', abort);
    }
  }
}

async function bytesOf(body: NodeJS.ReadableStream | undefined): Promise<Buffer> {
  return body ? buffer(body) : Buffer.alloc(0);
}

function recordOf(name: string, { name: path, metadata = {}, properties }: BlobItem): BlobRecord {
  return {
    path,
    name,
    metadata: Object.fromEntries(Object.entries(metadata).map(([key, value]) => [key.toLowerCase(), value])),
    etag: properties.etag,
    modifiedAt: properties.lastModified.getTime(),
    writtenBy: properties.lastModified.getTime() + 1000,
    byteLength: properties.contentLength ?? 0,
  };
}

function timedOut(): Error {
  return Object.assign(new Error(`no answer in ${REQUEST_TIMEOUT_MS} ms`), { code: 'ETIMEDOUT' });
}

/**
 * One consumer group's folder. The JavaScript, .NET and Python SDKs write `host/hub/group/` in lower case, while Java
 * and Go keep what their user typed, so it may have several spellings. A partition's newest record counts, and we
 * write beside its ownership record: that is where its other readers look.
 */
export class Folder {
  readonly #segments: readonly string[];
  readonly #lowerCase: string;
  /** The spelling that holds each partition's ownership record, and the one that holds the newest. */
  readonly #homes: Map<string, string> = new Map();
  #usualHome: string | undefined;
  #otherSpellings: readonly string[] = [];
  #searchedAt: number = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly container: Container,
    names: readonly string[],
  ) {
    this.#segments = names.map((name) => `${name.toLowerCase()}/`);
    this.#lowerCase = this.#segments.join('');
  }

  /** The newest blob of each name in `subfolder`, oldest first. */
  async list(subfolder: string, options: OperationOptions): Promise<BlobRecord[]> {
    if (systemClock.now() - this.#searchedAt > SEARCH_INTERVAL_MS) await this.#search(options);
    const spellings = [...this.#otherSpellings, this.#lowerCase];
    const listings = spellings.map((folder) => this.container.list(folder + subfolder, options));
    const byAge = (a: BlobRecord, b: BlobRecord): number => a.modifiedAt - b.modifiedAt;
    const records = (await Promise.all(listings)).flatMap(({ blobs }) => blobs).sort(byAge);
    return [...new Map(records.map((record) => [record.name, record])).values()].sort(byAge);
  }

  async listOwnership(options: OperationOptions): Promise<BlobRecord[]> {
    const records = await this.list('ownership/', options);
    for (const { name, path } of records) this.#homes.set(name, path.slice(0, -`ownership/${name}`.length));
    this.#usualHome = this.#homes.get(records.at(-1)?.name ?? '');
    return records;
  }

  pathOf(subfolder: string, partitionId: string): string {
    return (this.#homes.get(partitionId) ?? this.#usualHome ?? this.#lowerCase) + subfolder + partitionId;
  }

  /** A listing's prefix is case-sensitive, so this walks down a level at a time. */
  async #search(options: OperationOptions): Promise<void> {
    let found = [''];
    for (const segment of this.#segments) {
      const levels = found.map(async (parent) => {
        const { folders } = await this.container.list(parent, options);
        return folders.filter((name) => name.toLowerCase() === segment).map((name) => parent + name);
      });
      found = (await Promise.all(levels)).flat();
    }
    this.#otherSpellings = found.filter((folder) => folder !== this.#lowerCase);
    this.#searchedAt = systemClock.now();
  }
}
