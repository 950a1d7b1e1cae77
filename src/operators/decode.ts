import { z } from 'zod';
import { parseOptions } from '../core/options.js';
import { createBodyDecoder } from '../records/encodings/body-decoder.js';
import { ENCODINGS, type Encoding, type EncodingOptions, encodingShape } from '../records/encodings/options.js';
import type { Payload } from '../records/payload.js';
import { type SplitLimits, splitLimitsSchema } from '../records/split/rules.js';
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

/**
 * Reads each event's body in an encoding, as `fromFile` reads a file. CSV rows and Ion values become JSON, and text
 * becomes UTF-8. A bad line or row is rejected alone; a body that cannot be read at all is rejected whole.
 *
 * @example decode({ encoding: 'csv', charset: 'windows-1252' })
 */
export function decode(options: DecodeOptions): RecordOperator<unknown, Payload> {
  const { maxEventBytes, maxRecordsPerEvent, ...encoding } = parseOptions('decode', decodeSchema, options);
  const limits = parseOptions('decode', splitLimitsSchema, { maxEventBytes, maxRecordsPerEvent });
  return splitStep('decode', limits, async () => {
    const decodeBody = await createBodyDecoder(encoding, limits.maxEventBytes);
    return ({ value }, within) => decodeBody(value, within);
  });
}
