import type { BigIntStats } from 'node:fs';
import { open, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Encodable, StreamEncoder } from '../../records/encodings/stream-encoder.js';
import { makeFolder, makePrivate, PRIVATE_FILE, PRIVATE_FOLDER } from '../../support/disk.js';
import { hasCode } from '../../support/errors.js';
import { Turns } from '../../support/turns.js';
import { AppendFile } from './append-file.js';
import { companionsOf } from './recovery.js';
import { NamedPipe, openDevice } from './special-files.js';
import { Pool, type Share, type Target } from './target.js';

/** By device and inode, which every spelling of a path and every link leads to. */
const targets: Pool<Target> = new Pool();

/** Writes to whatever a path names as each batch begins, so a file can be moved away or deleted at any time. */
export class OutputPath {
  readonly #turns = new Turns();
  #held: (Share<Target> & { readonly identity: string }) | undefined;

  constructor(
    private readonly path: string,
    private readonly encoder: StreamEncoder,
    private readonly isPrivate: boolean,
  ) {}

  async append(records: readonly Encodable[]): Promise<void> {
    const target = await this.#turns.take(() => this.#follow());
    await target.append(records, this.encoder);
  }

  close(): Promise<void> {
    return this.#turns.take(async () => this.#held?.release());
  }

  async #follow(): Promise<Target> {
    const previous = this.#held;
    const found = await statIfThere(this.path);
    // Its reader is about to make it anew, and a file in its place would prevent that.
    if (!found && previous?.value instanceof NamedPipe) return previous.value;
    const stats = found ?? (await this.#create());
    const identity = `${stats.dev}:${stats.ino}`;
    if (identity === previous?.identity) return previous.value;
    if (this.isPrivate) await Promise.all([this.path, ...Object.values(companionsOf(this.path))].map(makePrivate));
    // Before the old one is let go, so that the path is never unlocked.
    this.#held = { ...(await targets.share(identity, () => this.#open(stats, identity))), identity };
    await previous?.release();
    return this.#held.value;
  }

  async #create(): Promise<BigIntStats> {
    await makeFolder(dirname(this.path), this.isPrivate ? PRIVATE_FOLDER : undefined);
    const file = await open(this.path, 'a', this.isPrivate ? PRIVATE_FILE : undefined);
    return file.stat({ bigint: true }).finally(() => file.close());
  }

  #open(stats: BigIntStats, identity: string): Promise<Target> {
    if (stats.isFile()) return AppendFile.open(this.path, identity);
    return stats.isFIFO() ? NamedPipe.open(this.path, identity) : openDevice(this.path);
  }
}

export function statIfThere(path: string): Promise<BigIntStats | undefined> {
  const found = stat(path, { bigint: true });
  return found.catch((error: unknown) => (hasCode(error, 'ENOENT') ? undefined : Promise.reject(error)));
}
