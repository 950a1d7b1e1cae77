import { isUtf8 } from 'node:buffer';
import { type InspectOptions, inspect } from 'node:util';
import { ByteSlice } from '../support/byte-slice.js';
import type { Outlined } from './outline.js';
import { parseJson, parseQuotingLargeNumbers } from './parse.js';
import { cachedPath, valueAt } from './path.js';

/** The bytes of an event, or of a record split from one. They are parsed only when a step asks. */
export class Payload extends ByteSlice {
  text(): string {
    return this.buffer.toString('utf8', this.start, this.end);
  }

  /** An integer past 2^53 is a `bigint`. Throws a `SyntaxError` if the payload is not JSON. */
  json(): unknown {
    return parseJson(this);
  }

  /**
   * The value at a path such as `$.a.b`, `$["any.key"]` or `$.a[0]`, parsing nothing else, as `json` would give it.
   * With no exact match, `.name` finds a member in another letter case. Undefined if there is none, or if the payload
   * is not JSON.
   */
  get(path: string): unknown {
    return valueAt(this, cachedPath(path));
  }

  override toString(): string {
    return this.text();
  }

  /**
   * What `JSON.stringify` writes: the record's value, its text if it is not JSON, or base64 if it is not text.
   * An integer past 2^53 is a string of its digits.
   */
  toJSON(): unknown {
    if (!isUtf8(this.bytes)) return this.bytes.toString('base64');
    try {
      return parseQuotingLargeNumbers(this);
    } catch {
      return this.text();
    }
  }

  /** @internal What `console.log` shows. The default would be the whole buffer, with other records in it. */
  [inspect.custom](_depth: number, options: InspectOptions): string {
    return `Payload ${inspect(isUtf8(this.bytes) ? this.text() : this.bytes, options)}`;
  }
}

/** A record that the splitter has scanned, and that need not be scanned again. */
export class JsonRecord extends Payload implements Outlined {
  constructor(
    buffer: Buffer,
    start: number,
    end: number,
    readonly offsets: ArrayLike<number>,
    readonly first: number,
    readonly count: number,
  ) {
    super(buffer, start, end);
  }
}

/** A record that was not valid JSON until it was mended. */
export class MendedRecord extends Payload {}

class NullBody extends Payload {
  override get isNull(): boolean {
    return true;
  }
}

/** The body of an event that has none, which on a compacted hub deletes its key. To steps it is empty. */
export const NULL_BODY: Payload = new NullBody(Buffer.alloc(0));
