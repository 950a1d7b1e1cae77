import { isUtf8 } from 'node:buffer';
import { ByteSlice } from '../../support/byte-slice.js';
import { faultAt } from '../fault.js';
import { mend } from '../mend.js';
import { MendedRecord, type Payload } from '../payload.js';
import { MAX_DEPTH, Scanner } from '../scanner.js';
import { trimSpace } from '../syntax.js';
import { CompactingScanner } from './compacting-scanner.js';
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
