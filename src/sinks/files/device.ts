import { constants } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { isatty } from 'node:tty';
import type { Encodable, StreamEncoder } from '../../records/encodings/stream-encoder.js';
import { bytesForTerminal } from '../../records/encodings/terminal.js';
import { Turns } from '../../support/turns.js';
import type { Target } from './target.js';

/** Such as a terminal or /dev/null. It can be neither synced nor cut, and anyone may write to it. */
export class Device implements Target {
  readonly #turns = new Turns();
  #isFirst = true;

  private constructor(private readonly device: FileHandle) {}

  static async open(path: string): Promise<Device> {
    return new Device(await open(path, constants.O_WRONLY | constants.O_NOCTTY));
  }

  append(records: readonly Encodable[], encoder: StreamEncoder): Promise<void> {
    return this.#turns.take(async () => {
      const bytes = await encoder.encode(records, this.#isFirst);
      if (bytes.length === 0) return;
      await this.device.writeFile(isatty(this.device.fd) ? bytesForTerminal(bytes) : bytes);
      this.#isFirst = false;
    });
  }

  close(): Promise<void> {
    return this.device.close();
  }
}
