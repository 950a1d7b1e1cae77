import { buffer } from 'node:stream/consumers';
import type { OperationOptions } from '@azure/event-hubs';
import type { BlobItem, ContainerClient } from '@azure/storage-blob';
import { hasCode } from '../support/errors.js';

const REQUEST_TIMEOUT_MS = 10_000;
/** Someone else wrote, made or removed the blob first. */
const LOST_RACE_CODES: readonly string[] = ['ConditionNotMet', 'BlobAlreadyExists', 'BlobNotFound'];

type Metadata = Record<string, string>;

export interface BlobVersion {
  readonly etag: string | undefined;
  /** By the service's clock, in whole seconds' worth of milliseconds. */
  readonly modifiedAt: number;
}

export interface BlobRecord extends BlobVersion {
  /** Within its folder. */
  readonly name: string;
  /** With keys in lower case: Go's HTTP client capitalises them, and listings keep that. */
  readonly metadata: Readonly<Metadata>;
  readonly byteLength: number;
}

export interface Listing {
  readonly blobs: readonly BlobRecord[];
  /** Each ends in a slash. */
  readonly folders: readonly string[];
}

/** The few requests that checkpoints need. Each ends in time, and fails with a diagnosed error. */
export class Container {
  readonly #connect: () => Promise<ContainerClient>;
  readonly #diagnose: (error: unknown) => Error;
  #client: Promise<ContainerClient> | undefined;

  constructor(connect: () => Promise<ContainerClient>, diagnose: (error: unknown) => Error) {
    this.#connect = connect;
    this.#diagnose = diagnose;
  }

  list(prefix: string, { abortSignal }: OperationOptions): Promise<Listing> {
    return this.#request(abortSignal, async (client, options) => {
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

  read(path: string, maxBytes: number, { abortSignal }: OperationOptions): Promise<Buffer> {
    return this.#request(abortSignal, async (client, options) => {
      const { readableStreamBody } = await client.getBlobClient(path).download(0, maxBytes, options);
      return readableStreamBody ? buffer(readableStreamBody) : Buffer.alloc(0);
    });
  }

  /** Undefined if there is no such blob. */
  inspect(path: string, { abortSignal }: OperationOptions): Promise<BlobRecord | undefined> {
    return this.#request(abortSignal, async (client, options) => {
      // The least name with this prefix is the path itself, if it exists.
      const { value } = await client.listBlobsFlat({ ...options, prefix: path, includeMetadata: true }).next();
      return value?.name === path ? recordOf(path, value) : undefined;
    });
  }

  /** Writes only if the blob still has `etag` or, given none, does not exist. Undefined if that is not so. */
  writeIf(
    path: string,
    metadata: Metadata,
    etag: string | undefined,
    { abortSignal }: OperationOptions,
  ): Promise<BlobVersion | undefined> {
    return this.#request(abortSignal, async (client, options) => {
      const blob = client.getBlockBlobClient(path);
      try {
        const written = etag
          ? await blob.setMetadata(metadata, { ...options, conditions: { ifMatch: etag } })
          : await blob.upload('', 0, { ...options, metadata, conditions: { ifNoneMatch: '*' } });
        return { etag: written.etag, modifiedAt: written.lastModified?.getTime() ?? Date.now() };
      } catch (error) {
        if (LOST_RACE_CODES.some((code) => hasCode(error, code))) return undefined;
        throw error;
      }
    });
  }

  async #request<T>(
    signal: OperationOptions['abortSignal'],
    send: (client: ContainerClient, options: { abortSignal: AbortSignal }) => Promise<T>,
  ): Promise<T> {
    const request = new AbortController();
    const abort = (): void => request.abort();
    const timer = setTimeout(abort, REQUEST_TIMEOUT_MS);
    signal?.addEventListener('abort', abort);
    if (signal?.aborted) abort();
    try {
      this.#client ??= this.#connect();
      return await send(await this.#client, { abortSignal: request.signal });
    } catch (error) {
      // The SDK's processors know their own abort by its name.
      if (signal?.aborted) throw error;
      throw this.#diagnose(request.signal.aborted ? timedOut() : error);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
    }
  }
}

function recordOf(name: string, { metadata = {}, properties }: BlobItem): BlobRecord {
  return {
    name,
    metadata: Object.fromEntries(Object.entries(metadata).map(([key, value]) => [key.toLowerCase(), value])),
    etag: properties.etag,
    modifiedAt: properties.lastModified.getTime(),
    byteLength: properties.contentLength ?? 0,
  };
}

function timedOut(): Error {
  return Object.assign(new Error(`no answer in ${REQUEST_TIMEOUT_MS} ms`), { code: 'ETIMEDOUT' });
}
