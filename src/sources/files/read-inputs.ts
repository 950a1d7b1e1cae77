import { z } from 'zod';
import type { SourceEvent } from '../../core/delivery.js';
import { messageOf, RxhubError } from '../../core/errors.js';
import { positiveInteger } from '../../core/options.js';
import { createDecoder, DEFAULT_MAX_EVENT_BYTES } from '../../records/encodings/decoder.js';
import { inflated } from '../../records/encodings/gzip.js';
import { type Encoding, type EncodingOptions, encodingShape } from '../../records/encodings/options.js';
import type { Payload } from '../../records/payload.js';
import { pullSource } from '../pull-source.js';
import type { Source } from '../source.js';
import { type SourceOptions, sourceShape } from '../source-options.js';

export interface FileSourceOptions extends SourceOptions, EncodingOptions {
  /** The longest line, JSON document or CSV row; for `text`, `binary` and Ion, the whole input. Default 64 MiB. */
  readonly maxEventBytes?: number | undefined;
}

export const fileSourceSchema = z.strictObject({
  ...sourceShape,
  ...encodingShape,
  maxEventBytes: positiveInteger.max(256 * 2 ** 20).optional(),
});

/** A file or a pipe. */
export interface Input {
  readonly name: string;
  readonly path?: string;
  /** What its name suggests, for when the options name no encoding. */
  readonly encoding?: Encoding | undefined;
  open(signal: AbortSignal): AsyncIterable<Buffer>;
}

const NO_PROPERTIES = Object.freeze({});

/** One source that reads each input in turn. `options` are checked already. */
export function readInputs(inputs: readonly Input[], options: FileSourceOptions): Source<Payload> {
  const name = inputs.length > 1 ? `${inputs.length} files` : (inputs[0]?.name ?? 'no file');
  return pullSource(name, options, async function* (signal) {
    for (const input of inputs) {
      try {
        yield* eventsOf(input, options, signal);
      } catch (error) {
        throw unreadable(input.name, error);
      }
    }
  });
}

/** The events of each chunk. A record's `offset` is the number of its first line. */
async function* eventsOf(
  input: Input,
  options: FileSourceOptions,
  signal: AbortSignal,
): AsyncGenerator<SourceEvent<Payload>[]> {
  const encoding = { ...options, encoding: options.encoding ?? input.encoding };
  const decode = await createDecoder(encoding, options.maxEventBytes ?? DEFAULT_MAX_EVENT_BYTES);
  const events: SourceEvent<Payload>[] = [];
  let sequenceNumber = 0;
  let enqueuedTime = new Date();
  const reader = decode(({ value, line, defect }) => {
    events.push({
      value,
      defect,
      byteLength: value.byteLength,
      hub: input.name,
      partitionId: '0',
      offset: String(line),
      sequenceNumber: sequenceNumber++,
      enqueuedTime,
      partitionKey: undefined,
      properties: NO_PROPERTIES,
      systemProperties: NO_PROPERTIES,
    });
  });
  try {
    for await (const chunk of inflated(input.open(signal), encoding)) {
      enqueuedTime = new Date();
      reader.read(chunk);
      yield events.splice(0);
    }
    reader.end();
  } finally {
    // What came before a fault is delivered too.
    if (events.length > 0) yield events;
  }
}

function unreadable(name: string, cause: unknown): RxhubError {
  if (cause instanceof RxhubError) {
    return new RxhubError(cause.code, `${name}: ${cause.message}`, { setting: cause.setting, cause });
  }
  return new RxhubError('file-unreadable', `Cannot read ${name} (${messageOf(cause)}).`, { setting: 'path', cause });
}
