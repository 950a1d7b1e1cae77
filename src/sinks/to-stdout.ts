import { z } from 'zod';
import type { Delivery } from '../core/delivery.js';
import { hasCode, RxhubError } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import type { Sink } from '../core/sink.js';
import { type EncodingOptions, encodingShape } from '../records/encodings/options.js';
import { createStreamEncoder, type StreamEncoder } from '../records/encodings/stream-encoder.js';
import { forTerminal } from '../records/encodings/terminal.js';
import { oneAtATime } from './files/one-at-a-time.js';

/**
 * Prints records, by default one to a line. A batch is one write, and is confirmed when the system has taken it, so a
 * slow reader slows the source. If the reader goes away, the run fails with the code `output-closed`.
 * On a terminal, control characters are spelled out.
 */
export function toStdout(options: EncodingOptions = {}): Sink {
  const encoding = parseOptions('toStdout', z.strictObject(encodingShape), options);
  let loading: Promise<StreamEncoder> | undefined;
  let isFirst = true;

  async function print(records: readonly Delivery<unknown>[]): Promise<void> {
    loading ??= createStreamEncoder(encoding);
    const bytes = await (await loading).encode(records, isFirst);
    if (bytes.length === 0) return;
    isFirst = false;
    await write(process.stdout.isTTY ? forTerminal(bytes.toString()) : bytes);
  }

  return { destination: { system: 'stdout', name: 'stdout' }, ...oneAtATime(print), open: () => print([]) };
}

function write(data: Buffer | string): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(data, (cause) => {
      if (!cause) return resolve();
      // The stream is about to emit the error too, which would crash a host that is not listening.
      process.stdout.once('error', () => {});
      const code = hasCode(cause, 'EPIPE') ? 'output-closed' : 'file-unwritable';
      reject(new RxhubError(code, `Cannot write to standard output (${cause.message}).`, { cause }));
    });
  });
}
