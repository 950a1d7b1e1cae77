import type { Reader, Writer } from 'ion-js';
import { Decimal, type IonType, IonTypes, makeBinaryWriter, makeReader, makeTextWriter } from 'ion-js';
import { tokensOf } from './json-text.js';

/** Valid JSON as one Ion value. A fraction becomes a decimal, not a float, so that it keeps its digits. */
export function jsonToIon(json: string, form: 'text' | 'binary'): Buffer {
  const writer = form === 'text' ? makeTextWriter() : makeBinaryWriter();
  const containers: IonType[] = [];
  let isName = false;
  for (const [token] of tokensOf(json)) {
    if (token === '}' || token === ']') {
      writer.stepOut();
      containers.pop();
    } else if (isName) {
      writer.writeFieldName(JSON.parse(token));
      isName = false;
      continue;
    } else if (token === '{' || token === '[') {
      const type = token === '{' ? IonTypes.STRUCT : IonTypes.LIST;
      writer.stepIn(type);
      containers.push(type);
    } else {
      writeScalar(writer, token);
    }
    isName = containers.at(-1) === IonTypes.STRUCT;
  }
  writer.close();
  return Buffer.from(writer.getBytes());
}

function writeScalar(writer: Writer, token: string): void {
  if (token.startsWith('"')) writer.writeString(JSON.parse(token));
  else if (token === 'null') writer.writeNull(IonTypes.NULL);
  else if (token === 'true' || token === 'false') writer.writeBoolean(token === 'true');
  else if (/^(0|-?[1-9]\d*)$/.test(token)) writer.writeInt(BigInt(token));
  else writer.writeDecimal(Decimal.parse(token.replace(/e/i, 'd')));
}

/** Each top-level value of text or binary Ion, as JSON. Throws where the Ion is damaged. */
export function* ionToJson(ion: Buffer | string): Generator<string> {
  const reader = makeReader(typeof ion === 'string' ? ion : new Uint8Array(ion));
  while (reader.next()) yield readValue(reader);
}

function readValue(reader: Reader): string {
  const type = reader.type();
  if (reader.isNull()) return 'null';
  if (type?.isContainer) return readContainer(reader, type === IonTypes.STRUCT);
  if (type === IonTypes.INT) return String(reader.bigIntValue());
  const value = reader.value();
  if (value instanceof Decimal) return digitsOf(value);
  if (value instanceof Uint8Array) return `"${Buffer.from(value).toString('base64')}"`;
  return typeof value === 'boolean' || Number.isFinite(value) ? String(value) : JSON.stringify(String(value));
}

function readContainer(reader: Reader, isStruct: boolean): string {
  const parts: string[] = [];
  reader.stepIn();
  while (reader.next()) parts.push((isStruct ? `${JSON.stringify(reader.fieldName())}:` : '') + readValue(reader));
  reader.stepOut();
  return isStruct ? `{${parts.join(',')}}` : `[${parts.join(',')}]`;
}

function digitsOf(decimal: Decimal): string {
  return decimal.toString().replace(/d/i, 'e');
}
