import { ByteSlice } from '../core/byte-slice.js';
import type { Outlined } from './outline.js';
import { cachedPath, valueAt } from './path.js';

const utf8 = new TextDecoder();

/** The bytes of an event, or of a record split from one. They are parsed only when a step asks. */
export class Payload extends ByteSlice {
  text(): string {
    return this.buffer.toString('utf8', this.start, this.end);
  }

  json(): unknown {
    return JSON.parse(utf8.decode(this.bytes));
  }

  /**
   * The value at a path such as `$.a.b`, `$["any.key"]` or `$.a[0]`, parsing nothing else.
   * Undefined if there is none, or if the payload is not JSON.
   */
  get(path: string): unknown {
    return valueAt(this, cachedPath(path));
  }
}

/** A record that the splitter has scanned, and that need not be scanned again. */
export class JsonRecord extends Payload implements Outlined {
  constructor(
    buffer: Buffer,
    start: number,
    end: number,
    readonly offsets: readonly number[],
    readonly first: number,
    readonly count: number,
  ) {
    super(buffer, start, end);
  }
}
