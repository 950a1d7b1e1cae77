// Makes a record of one JSON value of a body: as it stands, without its whitespace, or mended.
import { isUtf8 } from 'node:buffer';
import { ByteSlice } from '../../support/byte-slice.js';
import { faultAt } from '../fault.js';
import { JsonRecord, MendedRecord, Payload } from '../payload.js';
import { MAX_DEPTH, MAX_OUTLINE, Scanner } from '../scanner.js';
import { APOSTROPHE, BACKSLASH, isSpace, QUOTE, SPACE, trimSpace } from '../syntax.js';
import { NOT_UTF8, type Piece, type Pieces, Rejected } from './pieces.js';

/** Salvage may go back over bytes that a failed scan has read. This many passes over a body keep that linear. */
const MAX_WASTED_PASSES = 16;

/** Reads the values of one body as records, and mends those that the strict scan refuses but that have one reading. */
export class ValueReader {
  /** Where the last value ended or, if there was none, where it stopped being JSON. */
  end = 0;
  /** Whether the last value had to be mended. */
  isMended = false;
  readonly #strict: CompactingScanner;
  readonly #isUtf8: boolean;
  #lenient: Scanner | undefined;
  #wastedBytes = 0;

  /** @param out Is told of what is copied. */
  constructor(
    readonly body: Buffer,
    private readonly out?: Pieces,
  ) {
    this.#strict = new CompactingScanner(body, out);
    this.#isUtf8 = isUtf8(body);
  }

  get outlineBytes(): number {
    return this.#strict.outlineBytes;
  }

  /** Whether the body is so damaged that what is left of it is to be rejected in one piece. */
  get isExhausted(): boolean {
    return this.#wastedBytes > MAX_WASTED_PASSES * this.body.length;
  }

  /** Undefined if there is no JSON value at `start`; a reject if there is one, but not in UTF-8. */
  read(start: number): Piece | undefined {
    const end = this.#strict.scan(start);
    this.isMended = false;
    this.end = end < 0 ? ~end : end;
    const record = end < 0 ? this.#mend(start) : this.#strict.record(end);
    if (!record || this.#isUtf8 || isUtf8(record.bytes)) return record;
    this.isMended = false;
    return new Rejected(new ByteSlice(this.body, start, this.end), NOT_UTF8);
  }

  /** Where the value at `start` ends, mended or not, or negative, `~position` of its fault. It makes no record. */
  skip(start: number): number {
    this.#lenient ??= new Scanner(this.body, this.body.length, 'lenient', 0);
    const end = this.#lenient.scan(start);
    if (end < 0) this.#wastedBytes += ~end - start;
    return end;
  }

  #mend(start: number): Payload | undefined {
    const end = this.skip(start);
    if (end < 0) return undefined;
    const mended = mend(this.body.subarray(start, end), (bytes) => this.out?.reserve(bytes));
    this.isMended = true;
    this.end = end;
    return new MendedRecord(mended);
  }

  /** The bytes from `start` to `end`, which stopped being JSON at `fault`. */
  damaged(start: number, end: number, fault: number): Rejected {
    const piece = new ByteSlice(this.body, start, trimSpace(this.body, start, end));
    const reason = isUtf8(piece.bytes) ? this.#explain(start, end, fault) : NOT_UTF8;
    return new Rejected(piece, this.isExhausted ? `${reason} The rest of the body is too damaged to salvage.` : reason);
  }

  #explain(start: number, end: number, strictFault: number): string {
    // What could have been mended is not to blame.
    const lenient = new Scanner(this.body, end, 'lenient', 0);
    const position = Math.max(strictFault, ~lenient.scan(start));
    if (position === lenient.tooDeepAt) return `The JSON is nested deeper than the limit of ${MAX_DEPTH}.`;
    const fault = faultAt(new ByteSlice(this.body, 0, end), position);
    if (!fault) return `The JSON is cut short at byte ${end} of the body.`;
    return `The record is not valid JSON: ${fault.token} at byte ${fault.at} of the body.`;
  }
}

const OFFSET_BYTES = 8;
/** A guess, by which room is made for the outlines of up to a megabyte. */
const BYTES_PER_MEMBER = 64;
const MAX_OUTLINE_ROOM = 2 ** 14;

/**
 * Makes records of the values that it scans. One with no whitespace between its tokens is a slice of the body.
 * Any other is copied, as the scan passes each gap, to its own position in a second buffer of the body's size.
 */
class CompactingScanner extends Scanner {
  #copy: { readonly bytes: Buffer; readonly view: DataView } | undefined;
  #start = 0;
  #copiedThrough = 0;
  #first = 0;

  constructor(
    body: Buffer,
    private readonly out?: Pieces,
  ) {
    const outlineRoom = Math.min(MAX_OUTLINE_ROOM, Math.ceil(body.length / BYTES_PER_MEMBER));
    super(body, body.length, 'strict', MAX_OUTLINE, outlineRoom);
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

const CONTROL_ESCAPES = Array.from({ length: SPACE }, (_, code) =>
  Buffer.from(JSON.stringify(String.fromCharCode(code)).slice(1, -1)),
);

/**
 * Rewrites a value that a lenient scan accepted as valid JSON with no whitespace between its tokens: single quotes
 * become double, and raw control characters become escapes. Every other byte stays. `reserve` is told the
 * result's size first, which can be six times the value's.
 */
function mend(value: Buffer, reserve: (bytes: number) => void): Buffer {
  let length = 0;
  rewrite(value, () => length++);
  reserve(length);
  const mended = Buffer.allocUnsafe(length);
  let at = 0;
  rewrite(value, (byte) => {
    mended[at++] = byte;
  });
  return mended;
}

function rewrite(value: Buffer, write: (byte: number) => void): void {
  let quote: number | undefined;
  for (let at = 0; at < value.length; at++) {
    const byte = value[at] as number;
    if (quote === undefined ? byte === QUOTE || byte === APOSTROPHE : byte === quote) {
      quote = quote === undefined ? byte : undefined;
      write(QUOTE);
    } else if (quote === undefined) {
      if (!isSpace(byte)) write(byte);
    } else if (byte === BACKSLASH) {
      const escaped = value[++at] as number;
      if (escaped !== APOSTROPHE) write(BACKSLASH);
      write(escaped);
    } else if (byte < SPACE) {
      CONTROL_ESCAPES[byte]?.forEach(write);
    } else {
      if (byte === QUOTE) write(BACKSLASH);
      write(byte);
    }
  }
}
