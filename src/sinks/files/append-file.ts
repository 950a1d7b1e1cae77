import { createReadStream } from 'node:fs';
import { type FileHandle, mkdir, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { inflated } from '../../records/encodings/gzip.js';
import type { EncodingOptions } from '../../records/encodings/options.js';
import type { Encodable, StreamEncoder } from '../../records/encodings/stream-encoder.js';
import { LINE_FEED } from '../../records/syntax.js';
import { intentRecovery, lastLineRecovery, type Recovery, readRange } from './recovery.js';

const MAX_HEADER_BYTES = 2 ** 20;

/** The last task of each file that is in use. Several sinks may name one file, as sources that share dead letters do. */
const lastTasks = new Map<string, Promise<unknown>>();

/** A file that grows by whole batches. It is opened anew for each, so it can be moved away or deleted at any time. */
export class AppendFile {
  readonly #recovery: Recovery;
  /** `suspect` while the file may end in a write that did not finish. */
  #state: 'suspect' | 'whole' = 'suspect';
  /** A device has no size to tell whether it has had its header. */
  #deviceBytes = 0;

  constructor(
    private readonly path: string,
    private readonly encoder: StreamEncoder,
    private readonly options: EncodingOptions,
  ) {
    this.#recovery = encoder.isLines ? lastLineRecovery(path) : intentRecovery(path);
  }

  /** Resolves once the records are on disk. With none, it only makes sure that the file is there and whole. */
  append(records: readonly Encodable[]): Promise<void> {
    return this.#inTurn(async () => {
      await mkdir(dirname(this.path), { recursive: true });
      const file = await open(this.path, 'a+');
      try {
        // A device, such as /dev/null, can be neither synced nor cut.
        if ((await file.stat()).isFile()) await this.#appendDurably(file, records);
        else await this.#appendToDevice(file, records);
      } finally {
        await file.close();
      }
    });
  }

  close(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#state === 'whole') await this.#recovery.release?.();
    });
  }

  async #appendToDevice(file: FileHandle, records: readonly Encodable[]): Promise<void> {
    const bytes = await this.encoder.encode(records, this.#deviceBytes === 0);
    await file.appendFile(bytes);
    this.#deviceBytes += bytes.length;
  }

  async #appendDurably(file: FileHandle, records: readonly Encodable[]): Promise<void> {
    if (this.#state === 'suspect') await this.#resume(file);
    const { size } = await file.stat();
    const bytes = await this.encoder.encode(records, size === 0);
    if (bytes.length === 0) return;
    await this.#recovery.beforeWrite?.(size, size + bytes.length);
    try {
      await file.appendFile(bytes);
      await file.datasync();
      if (size === 0) await syncFolder(dirname(this.path));
    } catch (error) {
      this.#state = 'suspect';
      await file.truncate(size);
      throw error;
    }
  }

  async #resume(file: FileHandle): Promise<void> {
    await this.#recovery.recover(file);
    const { size } = await file.stat();
    if (size > 0) {
      this.encoder.resume?.(await this.#readHead());
      // A table that a person saved may lack its last line break.
      const [last] = await readRange(file, size - 1, size);
      if (this.encoder.isText && last !== LINE_FEED) await file.appendFile('\n');
    }
    this.#state = 'whole';
  }

  async #readHead(): Promise<Buffer> {
    let head: Buffer = Buffer.alloc(0);
    for await (const chunk of inflated(createReadStream(this.path), this.options)) {
      head = Buffer.concat([head, chunk]);
      if (head.length >= MAX_HEADER_BYTES) break;
    }
    return head;
  }

  #inTurn(task: () => Promise<void>): Promise<void> {
    const result = (lastTasks.get(this.path) ?? Promise.resolve()).then(task);
    const last = Promise.allSettled([result]).then(() => {
      if (lastTasks.get(this.path) === last) lastTasks.delete(this.path);
    });
    lastTasks.set(this.path, last);
    return result;
  }
}

/** A new file's name is durable only once its folder is. Windows cannot sync a folder, and does not need to. */
async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  const folder = await open(path, 'r');
  await folder.sync().finally(() => folder.close());
}
