import { constants, openSync, writeSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { Socket } from 'node:net';
import { isatty } from 'node:tty';
import type { Encodable, StreamEncoder } from '../../records/encodings/stream-encoder.js';
import { bytesForTerminal } from '../../records/encodings/terminal.js';
import { LINE_FEED } from '../../records/syntax.js';
import { hasCode, RxhubError } from '../../support/errors.js';
import type { Unlock } from '../../support/lock.js';
import { Turns } from '../../support/turns.js';
import { lockWriter, type Target } from './target.js';

/** A blocking open or write could not be called off, and would keep the process from ending. */
const FLAGS: number = constants.O_WRONLY | constants.O_NONBLOCK;

/** A FIFO. It stays open while it has no reader, since the system would otherwise discard what the last one left. */
export class NamedPipe implements Target {
  readonly #turns = new Turns();
  /** Only to wait for room, which a file descriptor alone cannot do. */
  #socket: Socket | undefined;
  /** The rest of a line that a reader left in the middle of. */
  #owed: Buffer = Buffer.alloc(0);
  #isFirst = true;

  private constructor(
    private readonly path: string,
    private readonly pipe: FileHandle,
    private readonly unlock: Unlock,
  ) {}

  static async open(path: string, identity: string): Promise<NamedPipe> {
    const unlock = await lockWriter(identity, path);
    try {
      return new NamedPipe(path, await open(path, FLAGS), unlock);
    } catch (error) {
      await unlock();
      throw isUnread(error) ? noReader(path, error) : error;
    }
  }

  append(records: readonly Encodable[], encoder: StreamEncoder): Promise<void> {
    return this.#turns.take(async () => {
      const owed = this.#owed;
      const batch = await encoder.encode(records, this.#isFirst);
      if (batch.length === 0) return;
      const bytes = owed.length > 0 ? Buffer.concat([owed, batch]) : batch;
      let at = 0;
      try {
        while (at < bytes.length) at += this.#writeWhatFits(bytes, at) || (await this.#writeOneByte(bytes, at));
        this.#owed = Buffer.alloc(0);
      } catch (error) {
        if (!isUnread(error)) throw error;
        if (at === 0 && (encoder.isLines || this.#isFirst)) throw noReader(this.path, error);
        if (!encoder.isLines) throw cannotResume(this.path, error);
        this.#owed = bytes.subarray(at, bytes.indexOf(LINE_FEED, at - 1) + 1);
        throw noReader(this.path, error);
      }
      this.#isFirst = false;
    });
  }

  /** Ends a write that is waiting for room. */
  async close(): Promise<void> {
    this.#socket?.destroy();
    await this.pipe.close().finally(this.unlock);
  }

  #writeWhatFits(bytes: Buffer, at: number): number {
    try {
      return writeSync(this.pipe.fd, bytes, at);
    } catch (error) {
      if (hasCode(error, 'EAGAIN')) return 0;
      throw error;
    }
  }

  /** No more, since a socket that fails does not say how much it wrote. */
  #writeOneByte(bytes: Buffer, at: number): Promise<number> {
    if (!this.#socket?.writable) {
      this.#socket = new Socket({ fd: openSync(this.path, FLAGS), readable: false }).on('error', () => {});
    }
    const socket = this.#socket;
    return new Promise((resolve, reject) => {
      socket.write(bytes.subarray(at, at + 1), (error) => {
        if (error || socket.destroyed) reject(error ?? new Error('it was closed'));
        else resolve(1);
      });
    });
  }
}

function isUnread(error: unknown): boolean {
  return hasCode(error, 'ENXIO') || hasCode(error, 'EPIPE');
}

function noReader(path: string, cause: unknown): RxhubError {
  const details = { kind: 'weather', setting: 'path', cure: 'Start its reader.', cause } as const;
  return new RxhubError('file-unwritable', `Nothing is reading the pipe ${path}, so records wait.`, details);
}

function cannotResume(path: string, cause: unknown): RxhubError {
  const problem = `The reader of the pipe ${path} has gone, and another could not read this encoding from the middle.`;
  return new RxhubError('file-unwritable', problem, { setting: 'path', cure: 'Start both again.', cause });
}

/** Such as a terminal or /dev/null. It can be neither synced nor cut, and anyone may write to it. */
export async function openDevice(path: string): Promise<Target> {
  const device = await open(path, constants.O_WRONLY | constants.O_NOCTTY);
  const turns = new Turns();
  let isFirst = true;
  return {
    append: (records, encoder) =>
      turns.take(async () => {
        const bytes = await encoder.encode(records, isFirst);
        if (bytes.length === 0) return;
        await device.writeFile(isatty(device.fd) ? bytesForTerminal(bytes) : bytes);
        isFirst = false;
      }),
    close: () => device.close(),
  };
}
