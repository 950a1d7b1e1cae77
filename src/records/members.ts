// Edits a record as text, so that every token that is not touched stays as it was spelled.
import { isUtf8 } from 'node:buffer';
import type { ByteSlice } from '../core/byte-slice.js';
import { afterColon, endOfString, entryOf, outline, stringOf } from './outline.js';
import { Payload } from './payload.js';
import { OPEN_OBJECT } from './syntax.js';

export class Member {
  constructor(
    readonly name: string,
    /** The value, as JSON text. */
    readonly json: string,
    readonly quotedName: string = JSON.stringify(name),
  ) {}
}

/** In order, repeated names too. Undefined unless the bytes are a JSON object in UTF-8. */
export function membersOf(json: ByteSlice): Member[] | undefined {
  const object = outline(json);
  if (!object || object.buffer[object.start] !== OPEN_OBJECT || !isUtf8(object.bytes)) return undefined;
  const members: Member[] = [];
  for (let index = 0; index < object.count; index++) {
    const { buffer, start, end } = entryOf(object, index);
    const nameEnd = endOfString(buffer, start);
    const value = buffer.toString('utf8', afterColon(buffer, nameEnd), end);
    members.push(new Member(stringOf(buffer, start, nameEnd), value, buffer.toString('utf8', start, nameEnd)));
  }
  return members;
}

export function objectOf(members: readonly Member[]): Payload {
  return new Payload(Buffer.from(`{${members.map(({ quotedName, json }) => `${quotedName}:${json}`).join(',')}}`));
}

/** A copy of `json` with `replacement` in the place of `part`, which is a range of it. */
export function replacePart({ buffer, start, end }: ByteSlice, part: ByteSlice, replacement: Buffer): Payload {
  return new Payload(Buffer.concat([buffer.subarray(start, part.start), replacement, buffer.subarray(part.end, end)]));
}
