import { isUtf8 } from 'node:buffer';
import { ByteSlice } from '../../support/byte-slice.js';
import { outline } from '../outline.js';
import { JsonRecord } from '../payload.js';
import { isOpener } from '../syntax.js';
import { type JsonValues, readValues } from './json-body.js';
import { type Limits, Pieces } from './pieces.js';
import { unquote, unwrap } from './unwrap.js';

/** A body as a condition sees it: inside its wrappings, and read no further than the condition asks. */
export class Content {
  #values: JsonValues<ByteSlice> | undefined;

  private constructor(
    readonly body: ByteSlice,
    private readonly limits: Limits,
  ) {}

  /** Throws if it cannot be inflated. */
  static ofRecord(record: ByteSlice, limits: Limits): Content {
    if (record.byteLength === 0 || isOpener(record.buffer[record.start])) return new Content(record, limits);
    const out = new Pieces(record, limits);
    const body = unwrap(record.bytes, out);
    return Content.ofUnwrapped(body, unquote(body, out), limits);
  }

  /** A string stands for what it holds only if that is JSON. */
  static ofUnwrapped(body: Buffer, unquoted: Buffer | undefined, limits: Limits): Content {
    const inner = unquoted && new Content(new ByteSlice(unquoted), limits);
    return inner && inner.values.kind !== 'not-json' ? inner : new Content(new ByteSlice(body), limits);
  }

  get isText(): boolean {
    return this.body instanceof JsonRecord || isUtf8(this.body.bytes);
  }

  get values(): JsonValues<ByteSlice> {
    if (this.#values) return this.#values;
    const only = this.isText ? outline(this.body) : undefined;
    this.#values = only ? { kind: 'values', values: [only] } : readValues(this.body, this.limits);
    return this.#values;
  }
}
