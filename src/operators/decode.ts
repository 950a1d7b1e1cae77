import { z } from 'zod';
import { createBodyDecoder } from '../records/encodings/decoder.js';
import { ENCODINGS, type Encoding, type EncodingOptions, encodingShape } from '../records/encodings/options.js';
import type { Payload } from '../records/payload.js';
import { splitEmpty } from '../records/split/pieces.js';
import { type SplitLimits, splitLimitsSchema } from '../records/split/rules.js';
import { parseOptions } from '../support/options.js';
import { splitStep } from './split-step.js';
import type { RecordOperator } from './step.js';

export interface DecodeOptions extends EncodingOptions, SplitLimits {
  readonly encoding: Encoding;
}

export const decodeSchema = z.strictObject({
  ...encodingShape,
  encoding: z.enum(ENCODINGS),
  maxEventBytes: z.number().optional(),
  maxRecordsPerEvent: z.number().optional(),
});

/** Lower defaults where a library reads the body, and may take fifty times its size in memory. */
const MAX_BYTES_BY_ENCODING: Readonly<Partial<Record<Encoding, number>>> = {
  csv: 32 * 2 ** 20,
  ion: 16 * 2 ** 20,
  'ion-binary': 16 * 2 ** 20,
};

/**
 * Reads each event's body in an encoding, as `fromFile` reads a file. CSV rows and Ion values become JSON, and text
 * becomes UTF-8. A bad line or row is rejected alone; a body that cannot be read at all is rejected whole.
 *
 * @example decode({ encoding: 'csv', charset: 'windows-1252' })
 */
export function decode(options: DecodeOptions): RecordOperator<unknown, Payload> {
  const checked = parseOptions('decode', decodeSchema, options);
  const { maxEventBytes = MAX_BYTES_BY_ENCODING[checked.encoding], maxRecordsPerEvent, ...encoding } = checked;
  const limits = parseOptions('decode', splitLimitsSchema, { maxEventBytes, maxRecordsPerEvent });
  return splitStep('decode', limits, async () => {
    const decodeBody = await createBodyDecoder(encoding, limits.maxEventBytes);
    return ({ value, event }, within) =>
      value.byteLength === 0 ? splitEmpty(value, event) : decodeBody(value, within);
  });
}
