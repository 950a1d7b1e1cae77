import { closeSync, fstatSync, openSync, readSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { isatty } from 'node:tty';
import { isMainThread } from 'node:worker_threads';
import { bytesForTerminal } from '../../records/encodings/terminal.js';

/** Standard output or standard error, whatever it leads to. */
export class StandardStream {
  #hasBegun = false;
  /** What a full disk did not take. It goes first in the next write, or that would join a torn record. */
  #owed: Buffer = Buffer.alloc(0);

  constructor(
    readonly name: 'stdout' | 'stderr',
    private readonly fd: number,
  ) {}

  /**
   * Resolves once the system has taken every byte.
   * @param lineBreak What ends a line, if the bytes are text.
   */
  async write(bytes: Buffer, lineBreak?: Buffer): Promise<void> {
    const stream: NodeJS.WriteStream & { readonly fd?: number } = process[this.name];
    // A thread's own stream is never a terminal, but it ends up on this one.
    if (stream.isTTY || (!isMainThread && isatty(this.fd))) return writeTo(stream, bytesForTerminal(bytes));
    // Node's stream for a file or a device takes a short write for a whole one.
    const isFile = stream.fd === this.fd && !(stream instanceof Socket);
    if (!isFile) return writeTo(stream, bytes);
    if (!this.#hasBegun && lineBreak && this.#endsMidLine(lineBreak)) this.#owed = lineBreak;
    this.#hasBegun = true;
    this.#payOwed();
    this.#owed = bytes;
    this.#payOwed();
  }

  #payOwed(): void {
    while (this.#owed.length > 0) this.#owed = this.#owed.subarray(writeSync(this.fd, this.#owed));
  }

  /** As it does after a run that was killed, or that filled the disk. */
  #endsMidLine(lineBreak: Buffer): boolean {
    const stats = fstatSync(this.fd);
    if (!stats.isFile() || stats.size === 0) return false;
    const last = Buffer.alloc(lineBreak.length);
    try {
      // The shell opened it only for writing.
      const reader = openSync(`/dev/fd/${this.fd}`, 'r');
      try {
        readSync(reader, last, 0, last.length, stats.size - last.length);
      } finally {
        closeSync(reader);
      }
    } catch {
      // In doubt, a blank line does less harm than a joined one.
    }
    return !last.equals(lineBreak);
  }
}

export const STDOUT: StandardStream = new StandardStream('stdout', 1);
export const STDERR: StandardStream = new StandardStream('stderr', 2);

function writeTo(stream: NodeJS.WriteStream, bytes: Buffer): Promise<void> {
  return new Promise((resolve, reject) => {
    stream.write(bytes, (error) => {
      if (!error) return resolve();
      // The stream is about to emit the error too, which would crash a host that is not listening.
      stream.once('error', () => {});
      reject(error);
    });
  });
}
