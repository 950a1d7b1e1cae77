import { buffer } from 'node:stream/consumers';
import type { AppendBlobClient, ContainerClient } from '@azure/storage-blob';
import { systemClock } from '../../support/clock.js';
import { hasCode } from '../../support/errors.js';

/** The blob takes no more: it is full, or someone has deleted, sealed, leased or replaced it. */
const CLOSED_CODES: readonly string[] = [
  'BlockCountExceedsLimit',
  'BlobNotFound',
  'BlobIsSealed',
  'LeaseIdMissing',
  'InvalidBlobType',
];

/** After `closed`, the block belongs in another blob. */
export type Outcome = 'committed' | 'closed' | 'too-large';

/**
 * A blob that only we add to. The service commits a block whole or not at all, and only at the position that we name.
 * So a request that is repeated, or arrives late, can neither double a block nor put one out of order.
 */
export class AppendBlob {
  /** The bytes that are known to be committed. */
  length: number = 0;
  #begunAt: number | undefined;
  #exists: boolean = false;

  constructor(
    private readonly container: ContainerClient,
    private readonly name: string,
    private readonly contentType: string,
  ) {}

  /** Since its first block, so that an outage leaves no trail of empty blobs. */
  get ageMs(): number {
    return this.#begunAt === undefined ? 0 : systemClock.now() - this.#begunAt;
  }

  /** Throws what the SDK throws. It may then be called again, with this block or another. */
  async append(block: Buffer, abortSignal: AbortSignal): Promise<Outcome> {
    // Not kept, since a client is far larger than all else that is known of a blob.
    const client = this.container.getAppendBlobClient(this.name);
    if (!this.#exists) await this.#create(client, abortSignal);
    try {
      await client.appendBlock(block, block.length, { abortSignal, conditions: { appendPosition: this.length } });
    } catch (error) {
      if (Object(error).statusCode === 413) return 'too-large';
      if (CLOSED_CODES.some((code) => hasCode(error, code))) return 'closed';
      if (!hasCode(error, 'AppendPositionConditionNotMet')) throw error;
      if (!(await this.#holds(client, block, abortSignal))) return 'closed';
    }
    this.length += block.length;
    this.#begunAt ??= systemClock.now();
    return 'committed';
  }

  /** For an empty blob, which `gunzip` complains of. That is no reason to fail, where we may not delete. */
  async delete(abortSignal: AbortSignal): Promise<void> {
    await this.container.deleteBlob(this.name, { abortSignal }).catch(() => {});
  }

  /** Its name is random, so if it exists, it is from a try of ours whose reply was lost. */
  async #create(client: AppendBlobClient, abortSignal: AbortSignal): Promise<void> {
    await client.createIfNotExists({ abortSignal, blobHTTPHeaders: { blobContentType: this.contentType } });
    this.#exists = true;
  }

  /** Whether what lies past the known end is this very block, from a try whose reply was lost. */
  async #holds(client: AppendBlobClient, block: Buffer, abortSignal: AbortSignal): Promise<boolean> {
    try {
      const { readableStreamBody } = await client.download(this.length, block.length + 1, { abortSignal });
      return readableStreamBody !== undefined && block.equals(await buffer(readableStreamBody));
    } catch (error) {
      // With no right to read, or nothing there, repeating the block elsewhere is what loses nothing.
      if ([403, 404, 416].includes(Object(error).statusCode)) return false;
      throw error;
    }
  }
}
