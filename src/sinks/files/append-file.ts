import { type FileHandle, open, realpath, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Encodable, StreamEncoder } from '../../records/encodings/stream-encoder.js';
import { syncFolder } from '../../support/disk.js';
import type { Unlock } from '../../support/lock.js';
import { Turns } from '../../support/turns.js';
import { inspect } from './existing-content.js';
import { companionsOf, isJsonLines, moveAside, Note, startOfTornLine } from './recovery.js';
import { lockWriter, Pool, type Share, type Target } from './target.js';

/** A file's place in its folder. It stays ours while the file is rotated, so that no one else starts the next. */
interface Place {
  readonly folder: string;
  readonly note: Note;
  close(): Promise<void>;
}

/** A file that is whole, and that this encoder may append to. */
interface Readiness {
  readonly encoder: StreamEncoder;
  readonly size: number;
  /** An empty archive has a size too. */
  readonly isEmpty: boolean;
}

const places: Pool<Place> = new Pool();

/** A regular file, which grows by whole batches. Being open keeps its inode, and so its lock, from passing to another. */
export class AppendFile implements Target {
  readonly #turns = new Turns();
  /** How the last batch left it. A file found otherwise may end in a torn write, or be in another format. */
  #left: Readiness | undefined;

  private constructor(
    private readonly path: string,
    private readonly file: FileHandle,
    private readonly place: Share<Place>,
    private readonly unlock: Unlock,
  ) {}

  static async open(path: string, identity: string): Promise<AppendFile> {
    const place = await sharePlace(path);
    let unlock: Unlock | undefined;
    try {
      unlock = await lockWriter(identity, path);
      return new AppendFile(path, await open(path, 'a+'), place, unlock);
    } catch (error) {
      await unlock?.();
      await place.release();
      throw error;
    }
  }

  append(records: readonly Encodable[], encoder: StreamEncoder): Promise<void> {
    return this.#turns.take(async () => {
      const { size, mode } = await this.file.stat();
      const left = this.#left;
      this.#left = undefined;
      const found =
        left?.size === size && isAlike(left.encoder, encoder) ? left : await this.#resume(size, mode, encoder);
      const bytes = await encoder.encode(records, found.isEmpty);
      if (bytes.length > 0) await this.#write(bytes, found.size, mode, encoder);
      this.#left = { encoder, size: found.size + bytes.length, isEmpty: found.isEmpty && bytes.length === 0 };
    });
  }

  close(): Promise<void> {
    return this.#turns.take(async () => {
      await this.unlock();
      await this.file.close().finally(this.place.release);
    });
  }

  async #resume(size: number, mode: number, encoder: StreamEncoder): Promise<Readiness> {
    const { file, path } = this;
    const { note } = this.place.value;
    const noted = await note.tornFrom(size);
    const end = encoder.isLines ? await startOfTornLine(file, size, noted !== undefined) : (noted ?? size);
    const { head, endsLine } = await inspect(file, path, end, encoder);
    // A header that a person saved may lack its line break.
    if (head.length > 0) encoder.resume?.(encoder.toUtf8(endsLine ? head : Buffer.concat([head, encoder.lineBreak])));
    if (end < size) await moveAside(file, path, end);
    // A note that outlived its write could be taken for that of a later one.
    note.isSpent = true;
    await note.close();
    const lineEnd = endsLine ? undefined : await encoder.endLine();
    if (lineEnd) await this.#write(lineEnd, end, mode, encoder);
    return { encoder, size: end + (lineEnd?.length ?? 0), isEmpty: head.length === 0 };
  }

  async #write(bytes: Buffer, start: number, mode: number, { isLines }: StreamEncoder): Promise<void> {
    const { file } = this;
    const { note, folder } = this.place.value;
    const isNoted = !isLines || !isJsonLines(bytes);
    // Half a line spoils no other, so its note is worth neither a sync nor a failure.
    const announce = (end: number): Promise<void> =>
      isLines ? note.write(start, end, mode).catch(() => {}) : note.write(start, end, mode);
    if (isNoted) await announce(start + bytes.length);
    if (!isLines) await note.sync();
    note.isSpent = false;
    try {
      for (let at = 0; at < bytes.length; ) at += (await file.write(bytes, at)).bytesWritten;
      await Promise.all([file.datasync(), start === 0 && syncFolder(folder)]);
      // Or a file that someone shortens after a crash would pass for a torn one.
      if (isNoted) await announce(start);
    } catch (error) {
      await file.truncate(start);
      note.isSpent = true;
      throw error;
    }
    note.isSpent = true;
  }
}

/** Whether a file that suits one suits the other. A table has to learn its columns from the file. */
function isAlike(one: StreamEncoder, other: StreamEncoder): boolean {
  return one === other || (!other.resume && isDeepStrictEqual(one.options, other.options));
}

async function sharePlace(path: string): Promise<Share<Place>> {
  const real = await realpath(path);
  const folder = dirname(real);
  // Containers that share their locks may each have a folder of that name.
  const { dev, ino } = await stat(folder, { bigint: true });
  const key = `${dev}:${ino}:${real}`;
  return places.share(key, async () => {
    const unlock = await lockWriter(key, path);
    const note = new Note(companionsOf(path).note);
    return { folder, note, close: () => note.close().finally(unlock) };
  });
}
