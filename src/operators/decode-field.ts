import { type Container, Entry, initialOf, sliceOf } from '../records/edits/container.js';
import { follow, spliceable } from '../records/edits/draft.js';
import { compact } from '../records/outline.js';
import { compilePath } from '../records/path.js';
import { type Payload, recordOf } from '../records/payload.js';
import { ValueReader } from '../records/split/value-reader.js';
import { isOpener, QUOTE, skipPadding, skipSpace } from '../records/syntax.js';
import { bytesOfString } from '../records/unescape.js';
import type { ByteSlice } from '../support/byte-slice.js';
import { payloadStep, type RecordOperator } from './step.js';

/**
 * Puts the object or array that a string field holds, as JSON or with single quotes, in the place of that string.
 * Every other token stays. A record whose field is missing, or holds anything else, passes unchanged.
 *
 * @example decodeField('$.properties.log')
 */
export function decodeField(path: string): RecordOperator<unknown, Payload> {
  const { steps } = compilePath(path);
  return payloadStep('decodeField', (record) => {
    const json = compact(record.value);
    if (!json) return record;
    const root = new Entry(json);
    const field = follow(root, steps);
    const text = field && initialOf(field.value) === QUOTE ? bytesOfString(sliceOf(field.value)) : undefined;
    const decoded = text && decode(text);
    if (!field || !decoded) return record;
    if (decoded.isMended) record.upstream.tally.repaired++;
    field.value = decoded.json;
    return record.replace(recordOf(root.open() as Container));
  });
}

function decode(text: Buffer): { json: ByteSlice; isMended: boolean } | undefined {
  const start = skipSpace(text, 0);
  if (!isOpener(text[start])) return undefined;
  const reader = new ValueReader(text);
  const value = reader.read(start);
  if (!value || skipPadding(text, reader.end) !== text.length) return undefined;
  return { json: spliceable(value), isMended: reader.isMended };
}
