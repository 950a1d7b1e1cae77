import type { SendContext } from '../../engine/sending/sink.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import type { StreamEncoder } from '../../records/encodings/stream-encoder.js';
import { RxhubError } from '../../support/errors.js';
import { Turns } from '../../support/turns.js';
import { counted } from '../../support/units.js';
import type { AppendBlob } from './append-blob.js';

/** What every version of the service takes. A single record may try for more. */
const MAX_BLOCK_BYTES = 4 * 2 ** 20;

export interface Rolling {
  readonly maxBlobBytes: number;
  readonly maxBlobAgeMs: number;
}

/** Each blob has its own encoder, since a table's columns are those of its first rows. */
export interface OpenBlob {
  readonly blob: AppendBlob;
  readonly encoder: StreamEncoder;
}

/** One folder of the archive: it adds records to its newest blob, and begins another when that is full or old. */
export class Folder {
  /** Several sources may share the sink, and a retry may begin before the attempt that timed out has ended. */
  readonly #turns: Turns = new Turns();
  #current: OpenBlob | undefined;

  constructor(
    private readonly begin: () => Promise<OpenBlob>,
    private readonly rolling: Rolling,
  ) {}

  /** Acks the records of each block as it is committed, so that a retry is left only the others. */
  write(records: readonly Delivery<unknown>[], context: SendContext): Promise<void> {
    return this.#turns.take(() => this.#write(records, context));
  }

  async #write(given: readonly Delivery<unknown>[], context: SendContext): Promise<void> {
    context.signal.throwIfAborted();
    const { maxBlobBytes, maxBlobAgeMs } = this.rolling;
    const earlier = this.#current;
    this.#current = earlier && earlier.blob.ageMs < maxBlobAgeMs ? earlier : await this.begin();
    const isNew = this.#current !== earlier;
    const { blob } = this.#current;
    const { records, block } = await encode(given, this.#current);
    if (block.length === 0) return;

    const maxBytes = Math.min(MAX_BLOCK_BYTES, maxBlobBytes);
    if (block.length > maxBytes && records.length > 1) return this.#writeHalves(records, context);
    const isFull = blob.length > 0 && blob.length + block.length > maxBlobBytes;
    switch (isFull ? 'closed' : await blob.append(block, context.signal)) {
      case 'committed':
        context.onPublish?.({ events: records.length, bytes: block.length, maxBytes });
        context.deadline?.extend();
        for (const record of records) record.ack();
        return;
      case 'closed':
        this.#current = undefined;
        if (isNew) throw closedAtOnce();
        return this.#write(records, context);
      case 'too-large':
        if (records.length > 1) return this.#writeHalves(records, context);
        records[0]?.reject(`Too large: storage refused its ${counted(block.length, 'byte')}.`);
        if (blob.length > 0) return;
        // It is never written again, since the deletion may arrive late.
        this.#current = undefined;
        await blob.delete(context.signal);
    }
  }

  async #writeHalves(records: readonly Delivery<unknown>[], context: SendContext): Promise<void> {
    const middle = records.length >> 1;
    await this.#write(records.slice(0, middle), context);
    await this.#write(records.slice(middle), context);
  }
}

/** The blob's next block, and the records that are in it. The others are rejected. */
async function encode(
  given: readonly Delivery<unknown>[],
  { blob, encoder }: OpenBlob,
): Promise<{ records: Delivery<unknown>[]; block: Buffer }> {
  const rejected = new Set<Delivery<unknown>>();
  const watched = given.map((record) => ({
    value: record.value,
    reject(reason: string): void {
      rejected.add(record);
      record.reject(reason);
    },
  }));
  const block = await encoder.encode(watched, blob.length === 0);
  return { records: given.filter((record) => !rejected.has(record)), block };
}

/** Making one blob after another, with no pause, would litter the container. */
function closedAtOnce(): RxhubError {
  const cure = 'If it lasts, stop what else deletes, leases or changes new blobs in that container.';
  return new RxhubError('storage-error', 'A new blob of the archive took no records.', { kind: 'weather', cure });
}
