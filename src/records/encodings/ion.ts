import { isUtf8 } from 'node:buffer';
import {
  Decimal,
  type IonType,
  IonTypes,
  makeBinaryWriter,
  makeReader,
  makeTextWriter,
  type Reader,
  type Writer,
} from 'ion-js';
import { isInteger, MAX_DIGITS } from '../parse.js';
import { Payload } from '../payload.js';
import { MAX_DEPTH } from '../scanner.js';
import { forEachToken } from '../tokens.js';
import { limitSize, unencodable } from '../values.js';
import { NOT_UTF8 } from './charset.js';
import { ION_MARKER } from './options.js';

const MAX_RECORD_MIB = { text: 16, binary: 4 };
/** Well short of where the library starts to write Ion that cannot be read. */
const MAX_EXPONENT = 1_000_000;
const TOO_DEEP = new RangeError(`The record is nested deeper than the limit of ${MAX_DEPTH}.`);

/** Valid JSON as one Ion value. A fraction becomes a decimal, not a float, so that it keeps its digits. */
export function jsonToIon(json: Buffer, form: 'text' | 'binary'): Buffer {
  limitSize(json, `${form} Ion`, MAX_RECORD_MIB[form]);
  const writer = form === 'text' ? makeTextWriter() : makeBinaryWriter();
  const containers: IonType[] = [];
  let isName = false;
  forEachToken(json, (start, end) => {
    const token = json.toString('utf8', start, end);
    if (token === '}' || token === ']') {
      writer.stepOut();
      containers.pop();
    } else if (isName) {
      writer.writeFieldName(JSON.parse(token));
      isName = false;
      return;
    } else if (token === '{' || token === '[') {
      if (containers.length === MAX_DEPTH) throw TOO_DEEP;
      const type = token === '{' ? IonTypes.STRUCT : IonTypes.LIST;
      writer.stepIn(type);
      containers.push(type);
    } else {
      writeScalar(writer, token);
    }
    isName = containers.at(-1) === IonTypes.STRUCT;
  });
  writer.close();
  return Buffer.from(writer.getBytes());
}

function writeScalar(writer: Writer, token: string): void {
  if (token.startsWith('"')) writer.writeString(JSON.parse(token));
  else if (token === 'null') writer.writeNull(IonTypes.NULL);
  else if (token === 'true' || token === 'false') writer.writeBoolean(token === 'true');
  else writeNumber(writer, token);
}

function writeNumber(writer: Writer, token: string): void {
  const [digits = '', exponent = '0'] = token.split(/e/i);
  if (digits.length > MAX_DIGITS || Math.abs(Number(exponent)) > MAX_EXPONENT) {
    throw unencodable(`A number has more than ${MAX_DIGITS} digits, or an exponent past ${MAX_EXPONENT}.`);
  }
  if (isInteger(token) && token !== '-0') writer.writeInt(BigInt(token));
  else writer.writeDecimal(Decimal.parse(token.replace(/e/i, 'd')));
}

/** Each top-level value of text or binary Ion, as JSON; or why it has none. Damage spoils them all. */
export function ionValuesOf({ bytes: ion }: Payload): Payload[] | string {
  const isBinary = ION_MARKER.equals(ion.subarray(0, ION_MARKER.length));
  if (!isBinary && !isUtf8(ion)) return NOT_UTF8;
  try {
    const reader = makeReader(isBinary ? new Uint8Array(ion) : ion.toString());
    const values: Payload[] = [];
    while (reader.next()) values.push(new Payload(Buffer.from(readValue(reader))));
    return values;
  } catch (error) {
    // The library's message quotes the record, which may be confidential.
    return error === TOO_DEEP ? TOO_DEEP.message : 'The record is not valid Ion.';
  }
}

function readValue(reader: Reader): string {
  const type = reader.type();
  if (reader.isNull()) return 'null';
  if (type?.isContainer) return readContainer(reader, type === IonTypes.STRUCT);
  if (type === IonTypes.INT) return String(reader.bigIntValue());
  const value = reader.value();
  if (value instanceof Decimal) return value.toString();
  if (value instanceof Uint8Array) return `"${Buffer.from(value).toString('base64')}"`;
  return typeof value === 'boolean' || Number.isFinite(value) ? String(value) : JSON.stringify(String(value));
}

function readContainer(reader: Reader, isStruct: boolean): string {
  if (reader.depth() >= MAX_DEPTH) throw TOO_DEEP;
  const parts: string[] = [];
  reader.stepIn();
  while (reader.next()) parts.push((isStruct ? `${JSON.stringify(reader.fieldName())}:` : '') + readValue(reader));
  reader.stepOut();
  return isStruct ? `{${parts.join(',')}}` : `[${parts.join(',')}]`;
}
