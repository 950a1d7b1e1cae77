import { z } from 'zod';
import type { Sink } from '../engine/sending/sink.js';
import type { Delivery } from '../engine/tracking/delivery.js';
import { type EncodingOptions, encodingShape, isBinary } from '../records/encodings/options.js';
import { createStreamEncoder, type StreamEncoder } from '../records/encodings/stream-encoder.js';
import { hasCode, messageOf, RxhubError } from '../support/errors.js';
import { parseOptions } from '../support/options.js';
import { oneAtATime } from './files/one-at-a-time.js';
import { STDOUT, type StandardStream } from './files/standard-stream.js';

/**
 * Prints records, by default one to a line. A batch is confirmed when the system has taken all of it, so a slow reader
 * slows the source. If the reader goes away, the run fails with the code `output-closed`.
 * On a terminal, control characters are spelled out.
 */
export function toStdout(options: EncodingOptions = {}): Sink {
  const encoding = parseOptions('toStdout', z.strictObject(encodingShape), options);
  return { destination: { system: 'stdout', name: 'stdout' }, ...printTo(STDOUT, encoding) };
}

/** @internal `options` are checked already. */
export function printTo(stream: StandardStream, options: EncodingOptions): Sink {
  const isText = !isBinary(options.encoding) && options.compression !== 'gzip';
  let loading: Promise<StreamEncoder> | undefined;
  let isFirst = true;

  async function print(records: readonly Delivery<unknown>[]): Promise<void> {
    loading ??= createStreamEncoder(options);
    const encoder = await loading;
    const bytes = await encoder.encode(records, isFirst);
    if (bytes.length === 0) return;
    isFirst = false;
    try {
      await stream.write(bytes, isText ? encoder.lineBreak : undefined);
    } catch (cause) {
      const code = stream === STDOUT && hasCode(cause, 'EPIPE') ? 'output-closed' : 'file-unwritable';
      throw new RxhubError(code, `Cannot write to ${stream.name} (${messageOf(cause)}).`, { cause });
    }
  }

  return { ...oneAtATime(print), open: () => print([]) };
}
