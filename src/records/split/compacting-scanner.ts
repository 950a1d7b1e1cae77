import { JsonRecord, Payload } from '../payload.js';
import { MAX_OUTLINE, Scanner } from '../scanner.js';
import type { Pieces } from './pieces.js';

const OFFSET_BYTES = 8;
/** A guess, by which room is made for the outlines of up to a megabyte. */
const BYTES_PER_MEMBER = 64;
const MAX_OUTLINE_ROOM = 2 ** 14;

/**
 * Makes records of the values that it scans. One with no whitespace between its tokens is a slice of the body.
 * Any other is copied, as the scan passes each gap, to its own position in a second buffer of the body's size.
 */
export class CompactingScanner extends Scanner {
  #copy: { readonly bytes: Buffer; readonly view: DataView } | undefined;
  #start = 0;
  #copiedThrough = 0;
  #first = 0;

  constructor(
    body: Buffer,
    private readonly out?: Pieces,
  ) {
    super(
      body,
      body.length,
      'strict',
      MAX_OUTLINE,
      Math.min(MAX_OUTLINE_ROOM, Math.ceil(body.length / BYTES_PER_MEMBER)),
    );
  }

  /** The memory that its records' outlines keep alive. */
  get outlineBytes(): number {
    return this.outline.length * OFFSET_BYTES;
  }

  override scan(start: number): number {
    this.#start = start;
    this.#copiedThrough = start;
    this.#first = this.outlined;
    return super.scan(start);
  }

  /** The value of the last scan, which ended at `end`. */
  record(end: number): Payload {
    const removed = this.base - this.#start;
    const buffer = removed === 0 ? this.bytes : this.#copyThrough(end);
    const { outline, outlined } = this;
    // A record past the bound is scanned again when a step reads a field.
    if (outlined === MAX_OUTLINE) return new Payload(buffer, this.#start, end - removed);
    return new JsonRecord(buffer, this.#start, end - removed, outline, this.#first, outlined - this.#first);
  }

  protected override gap(start: number): number {
    const end = super.gap(start);
    if (end === start) return end;
    this.#copyThrough(start);
    this.#copiedThrough = end;
    this.base += end - start;
    return end;
  }

  /** The stretches between gaps are short, and a loop copies those faster than a call to `Buffer.copy`. */
  #copyThrough(end: number): Buffer {
    this.#copy ??= this.#allocate();
    const { bytes, view } = this.#copy;
    const source = this.view;
    const removed = this.base - this.#start;
    // The last word may run past `end`, onto bytes that are yet to be written.
    const wordsEnd = Math.min(end, bytes.length - 3);
    let at = this.#copiedThrough;
    for (; at < wordsEnd; at += 4) view.setInt32(at - removed, source.getInt32(at, true), true);
    for (; at < end; at++) bytes[at - removed] = this.bytes[at] as number;
    return bytes;
  }

  #allocate(): { bytes: Buffer; view: DataView } {
    this.out?.reserve(this.bytes.length);
    const bytes = Buffer.allocUnsafe(this.bytes.length);
    return { bytes, view: new DataView(bytes.buffer, bytes.byteOffset, bytes.length) };
  }
}
