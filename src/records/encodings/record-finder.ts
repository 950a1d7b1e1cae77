import { isUtf8 } from 'node:buffer';
import { JsonRecord, Payload } from '../payload.js';
import { Scanner } from '../scanner.js';
import { isCloser, isOpener } from '../syntax.js';

/** A wider record is left without an outline, which would take more memory than the budget counts for it. */
const MAX_MEMBERS = 100;
/** Records keep their outline alive, so only neighbours share one. */
const SHARED_MEMBERS = 4096;
const USUAL_MEMBER_BYTES = 16;
const LAST_ASCII = 0x7f;

/** Recognises the usual piece of a file: one JSON object or array in UTF-8. If it is compact, no step scans it again. */
export class RecordFinder {
  #buffer: Buffer | undefined;
  #scanner: Scanner | undefined;
  /** Whether all of the buffer is UTF-8. One check of that costs less than one for each record. */
  #isText = false;

  /** Undefined for any other bytes, valid or not. */
  find(buffer: Buffer, start: number, end: number): Payload | undefined {
    if (!isOpener(buffer[start]) || !isCloser(buffer[end - 1])) return undefined;
    const scanner = this.#scannerOf(buffer);
    const first = scanner.outlined;
    scanner.hasMetGap = false;
    const isValid = scanner.scan(start) === end && (this.#isText || isUtf8(buffer.subarray(start, end)));
    const count = scanner.outlined - first;
    if (isValid && !scanner.hasMetGap && count <= MAX_MEMBERS) {
      return new JsonRecord(buffer, start, end, scanner.outline, first, count);
    }
    scanner.outlined = first;
    return isValid ? new Payload(buffer, start, end) : undefined;
  }

  #scannerOf(buffer: Buffer): Scanner {
    if (buffer !== this.#buffer) this.#isText = isUtf8(withoutCutCharacters(buffer));
    else if (this.#scanner && this.#scanner.outlined < SHARED_MEMBERS) return this.#scanner;
    this.#buffer = buffer;
    const most = SHARED_MEMBERS + MAX_MEMBERS + 1;
    const likely = Math.ceil(buffer.length / USUAL_MEMBER_BYTES);
    this.#scanner = new Scanner(buffer, buffer.length, 'strict', most, Math.min(most, likely));
    return this.#scanner;
  }
}

/** From its first ASCII byte to its last, which is where any record in it lies. */
function withoutCutCharacters(buffer: Buffer): Buffer {
  const isAscii = (byte: number): boolean => byte <= LAST_ASCII;
  return buffer.subarray(buffer.findIndex(isAscii), buffer.findLastIndex(isAscii) + 1);
}
