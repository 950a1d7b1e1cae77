import { z } from 'zod';
import { payloadStep } from '../../operators/step.js';
import type { Encoding } from '../../records/encodings/options.js';
import { exactText } from '../../records/outline.js';
import { compilePath, sliceAt, valueAt } from '../../records/path.js';
import { Payload } from '../../records/payload.js';
import { QUOTE } from '../../records/syntax.js';
import type { FieldOptions } from '../../sinks/event-hubs/fields.js';
import type { ByteSlice } from '../../support/byte-slice.js';
import type { FromRecord } from '../sink-schema.js';
import { isRecord } from '../values.js';
import type { Operator } from './steps.js';

/** An event's body, and the record that it and the event's other fields are taken from. */
class Body extends Payload {
  constructor(
    { buffer, start, end }: ByteSlice,
    readonly record: Payload,
  ) {
    super(buffer, start, end);
  }
}

const base64 = z.base64();
const OF_TEXT: readonly (Encoding | undefined)[] = [undefined, 'text', 'lines', 'binary'];

/**
 * Of several paths, the first that the record has is taken. A string is sent as its text, unless the encoding is one of
 * values, such as JSON. For `binary` it is base64.
 */
export function takeBody({ body: given = '$' }: FromRecord, encoding: Encoding | undefined): Operator {
  const paths = [given].flat().map((text) => (text === '$' ? undefined : compilePath(text)));
  const body = [given].flat().join(' or ');
  return payloadStep('fromRecord', (record) => {
    let found: ByteSlice | undefined;
    for (const path of paths) found ??= path ? sliceAt(record.value, path) : record.value;
    if (!found) return record.reject(`The record has no body at ${body}.`);
    const text = OF_TEXT.includes(encoding) && found.buffer[found.start] === QUOTE ? exactText(found) : undefined;
    if (text === undefined) return record.replace(new Body(found, record.value));
    const isBinary = encoding === 'binary';
    if (isBinary && !base64.safeParse(text).success) return record.reject(`The body at ${body} is not base64.`);
    return record.replace(new Body(new Payload(Buffer.from(text, isBinary ? 'base64' : 'utf8')), record.value));
  });
}

/** The fields of each event, for the records that `takeBody` gives. Fixed ones go over the record's own. */
export function fieldsFrom({ body: _body, ...paths }: FromRecord, fixed: FieldOptions<unknown>): FieldOptions<unknown> {
  const readers = Object.entries(paths).map(([name, text]) => {
    const path = compilePath(text);
    const usual: unknown = Reflect.get(fixed, name);
    const read = ({ record }: Body): unknown => {
      const own = valueAt(record, path);
      return isRecord(usual) && isRecord(own) ? { ...own, ...usual } : (usual ?? own);
    };
    return [name, read];
  });
  return Object.fromEntries(readers);
}
