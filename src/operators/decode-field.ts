import { replacePart } from '../records/members.js';
import { exactText } from '../records/outline.js';
import { compilePath, sliceAt } from '../records/path.js';
import type { Payload } from '../records/payload.js';
import { ValueReader } from '../records/split/value-reader.js';
import { isOpener, QUOTE, skipPadding, skipSpace } from '../records/syntax.js';
import { payloadStep, type RecordOperator } from './step.js';

/**
 * Puts the object or array that a string field holds, as JSON or with single quotes, in the place of that string.
 * Every other token stays. A record whose field is missing, or holds anything else, passes unchanged.
 *
 * @example decodeField('$.properties.log')
 */
export function decodeField(path: string): RecordOperator<unknown, Payload> {
  const compiled = compilePath(path);
  return payloadStep('decodeField', (record) => {
    const field = sliceAt(record.value, compiled);
    const text = field && field.buffer[field.start] === QUOTE ? exactText(field) : undefined;
    const decoded = text === undefined ? undefined : decode(Buffer.from(text));
    if (decoded?.isMended) record.upstream.tally.repaired++;
    return field && decoded ? record.replace(replacePart(record.value, field, decoded.json)) : record;
  });
}

function decode(text: Buffer): { json: Buffer; isMended: boolean } | undefined {
  const start = skipSpace(text, 0);
  if (!isOpener(text[start])) return undefined;
  const reader = new ValueReader(text);
  const value = reader.read(start);
  if (!value || skipPadding(text, reader.end) !== text.length) return undefined;
  return { json: value.bytes, isMended: reader.isMended };
}
