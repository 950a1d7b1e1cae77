import { z } from 'zod';
import { type SourceOptions, sourceShape } from '../../engine/options.js';
import type { Source } from '../../engine/source.js';
import type { SourceEvent } from '../../engine/tracking/delivery.js';
import { createDecoder, DEFAULT_MAX_EVENT_BYTES } from '../../records/encodings/decoder.js';
import { inflated } from '../../records/encodings/gzip.js';
import { type Encoding, type EncodingOptions, encodingShape } from '../../records/encodings/options.js';
import type { Piece } from '../../records/encodings/reader.js';
import { MendedRecord, type Payload } from '../../records/payload.js';
import { messageOf, RxhubError } from '../../support/errors.js';
import { positiveInteger } from '../../support/options.js';
import { NO_PROPERTIES, type Properties } from '../../support/properties.js';
import { localEndpoint, sourceAt } from '../create.js';
import { PullReader, type Read } from '../local-reader.js';
import { PAUSE } from './pipes.js';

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
  /** Whether what is read from it is gone from it. */
  isPipe(): boolean;
  /** Throws the signal's reason once it aborts. A pipe first gives all that it has taken. */
  open(signal: AbortSignal): AsyncIterable<Buffer>;
}

const STOPPED = 'Reading was stopped before the end of this record.';
const BROKEN_OFF = 'The input breaks off before the end of this record.';

/** One source that reads each input in turn. `options` are checked already. */
export function readInputs(inputs: readonly Input[], options: FileSourceOptions): Source<Payload> {
  const name = inputs.length > 1 ? `${inputs.length} files` : (inputs[0]?.name ?? 'no file');
  const read: Read<Payload> = async function* (signal) {
    for (const input of inputs) {
      if (signal.aborted) return;
      try {
        yield* eventsOf(input, options, signal);
      } catch (error) {
        throw unreadable(input.name, error);
      }
    }
  };
  return sourceAt<Payload>(localEndpoint(name), options, (run) => {
    const time = run.states && inputs.some((input) => input.isPipe()) ? 'arrival' : 'none';
    return new PullReader(run, read, { time, readsAhead: true });
  });
}

class FileEvent implements SourceEvent<Payload> {
  readonly value: Payload;
  readonly byteLength: number;
  readonly defect: string | undefined;
  readonly partitionId: string = '0';
  readonly partitionKey: undefined;
  readonly properties: Properties = NO_PROPERTIES;
  readonly systemProperties: Properties = NO_PROPERTIES;
  readonly #line: number;

  constructor(
    { value, line, defect }: Piece,
    readonly hub: string,
    readonly sequenceNumber: number,
    readonly enqueuedTime: Date,
  ) {
    this.value = value;
    this.byteLength = value.byteLength;
    this.defect = defect;
    this.#line = line;
  }

  /** The number of its first line. */
  get offset(): string {
    return String(this.#line);
  }

  get isMended(): boolean {
    return this.value instanceof MendedRecord;
  }
}

/** The events of each chunk. */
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
  const reader = decode((piece) => void events.push(new FileEvent(piece, input.name, sequenceNumber++, enqueuedTime)));
  const isPipe = input.isPipe();
  let failure: { readonly error: unknown } | undefined;
  // Apart from the reader's own faults, after which it can be asked nothing more.
  async function* chunks(): AsyncGenerator<Buffer> {
    try {
      yield* inflated(input.open(signal), encoding);
    } catch (error) {
      failure = { error };
    }
  }
  try {
    for await (const chunk of chunks()) {
      if (signal.aborted && !isPipe) return;
      enqueuedTime = new Date();
      if (chunk === PAUSE) reader.pause?.();
      else reader.read(chunk);
      yield events.splice(0);
    }
    if (!failure) return reader.end();
    // What a stop leaves unread in a file is still there.
    if (signal.aborted && !isPipe) return;
    const isStop = failure.error === signal.reason;
    reader.end(isStop ? STOPPED : BROKEN_OFF);
    if (!isStop) throw failure.error;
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
