import { pipe } from 'rxjs';
import { z } from 'zod';
import { type Claim, takeClaim } from '../core/claim.js';
import { parseOptions } from '../core/options.js';
import { type BodyDecoder, createBodyDecoder } from '../records/encodings/body-decoder.js';
import { ENCODINGS, type Encoding, type EncodingOptions, encodingShape } from '../records/encodings/options.js';
import type { Payload } from '../records/payload.js';
import { type SplitLimits, splitLimitsSchema } from '../records/split/rules.js';
import { payloadStep } from './payload-step.js';
import { type Emit, emitTo, type RecordOperator, stage } from './step.js';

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
  const asBytes = payloadStep('decode', (claim, emit) => emit(claim));
  return pipe(
    asBytes,
    decodeBy(() => createBodyDecoder(encoding, limits)),
  );
}

function decodeBy(load: () => Promise<BodyDecoder>): RecordOperator<Payload> {
  return stage((subscriber) => {
    const emit = emitTo(subscriber);
    // What comes while the encoding's library loads waits here, within the source's budget.
    const waiting: Claim<Payload>[] = [];
    let decoder: BodyDecoder | undefined;
    const loading = load()
      .then((loaded) => {
        for (const claim of waiting) expand(claim, loaded, emit);
        waiting.length = 0;
        decoder = loaded;
      })
      .catch((error: unknown) => subscriber.error(error));
    return {
      next(delivery) {
        const claim = takeClaim('decode', delivery);
        if (claim && decoder) expand(claim, decoder, emit);
        else if (claim) waiting.push(claim);
      },
      complete: () => void loading.then(() => subscriber.complete()),
    };
  });
}

function expand(claim: Claim<Payload>, decoder: BodyDecoder, emit: Emit<Payload>): void {
  const { pieces, madeBytes } = decoder(claim.value);
  claim.retain(madeBytes);
  for (const [index, { value, defect }] of pieces.entries()) {
    const record = claim.split(value, index);
    if (defect === undefined) emit(record);
    else record.reject(defect);
  }
  claim.drop('empty');
}
