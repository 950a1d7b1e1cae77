// Edits a record as text, so that every token that is not touched stays as it was spelled.
import type { ByteSlice } from '../support/byte-slice.js';
import { compact, endOfEntry, nameOfMember, type Outlined, startOfEntry } from './outline.js';
import { Payload } from './payload.js';
import { OPEN_OBJECT } from './syntax.js';
import { endOfString } from './tokens.js';

export class Member {
  constructor(
    readonly name: string,
    /** The value, as JSON text. */
    readonly json: string,
    readonly quotedName: string = JSON.stringify(name),
  ) {}

  get text(): string {
    return `${this.quotedName}:${this.json}`;
  }
}

/** Members in a row that nobody asked for. They stay one text, since an object may have millions. */
export interface OtherMembers {
  readonly name?: undefined;
  readonly text: string;
}

/**
 * In order, repeated names too. Undefined unless the bytes are a JSON object in UTF-8.
 *
 * @param isWanted Is asked from the last member to the first.
 */
export function membersOf(json: ByteSlice, isWanted: (name: string) => boolean): (Member | OtherMembers)[] | undefined {
  const object = compact(json);
  if (!object || object.buffer[object.start] !== OPEN_OBJECT) return undefined;
  const members: (Member | OtherMembers)[] = [];
  let lastOther = object.count - 1;
  for (let index = lastOther; index >= 0; index--) {
    const name = nameOfMember(object, index);
    if (!isWanted(name)) continue;
    if (lastOther > index) members.push(othersOf(object, index + 1, lastOther));
    members.push(memberOf(object, index, name));
    lastOther = index - 1;
  }
  if (lastOther >= 0) members.push(othersOf(object, 0, lastOther));
  return members.reverse();
}

function memberOf(object: Outlined, index: number, name: string): Member {
  const { buffer } = object;
  const start = startOfEntry(object, index);
  const colon = endOfString(buffer, start);
  const json = buffer.toString('utf8', colon + 1, endOfEntry(object, index));
  return new Member(name, json, buffer.toString('utf8', start, colon));
}

function othersOf(object: Outlined, first: number, last: number): OtherMembers {
  return { text: object.buffer.toString('utf8', startOfEntry(object, first), endOfEntry(object, last)) };
}

export function objectOf(members: readonly (Member | OtherMembers)[]): Payload {
  return new Payload(Buffer.from(`{${members.map(({ text }) => text).join(',')}}`));
}

/** A copy of `json` with `replacement` in the place of `part`, which is a range of it. */
export function replacePart({ buffer, start, end }: ByteSlice, part: ByteSlice, replacement: Buffer): Payload {
  return new Payload(Buffer.concat([buffer.subarray(start, part.start), replacement, buffer.subarray(part.end, end)]));
}
