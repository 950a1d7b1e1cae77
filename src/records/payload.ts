import { ByteSlice } from '../core/byte-slice.js';

/** The bytes of an event, or of a record split from one. They are parsed only when a step asks. */
export class Payload extends ByteSlice {
  text(): string {
    return this.buffer.toString('utf8', this.start, this.end);
  }

  json(): unknown {
    return JSON.parse(this.text());
  }
}
