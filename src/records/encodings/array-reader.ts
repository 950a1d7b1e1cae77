import { Payload } from '../payload.js';
import { Scanner } from '../scanner.js';
import { COMMA, isOpener, isSpace, LINE_FEED, OPEN_ARRAY } from '../syntax.js';
import { DocumentReader } from './document-reader.js';
import { Nesting } from './nesting.js';
import { type Emit, Gatherer, type Reader } from './reader.js';

const UNCLOSED = 'The input ends before its JSON array is closed.';

/**
 * Emits the elements of top-level arrays, unchecked, holding one at a time however long the array is.
 * From the first top-level value that is not an array, the input is read as documents.
 */
export class ArrayReader implements Reader {
  readonly #nesting = new Nesting();
  readonly #element: Gatherer;
  #isInElement = false;
  /** From then on, NUL bytes outside an array are padding. */
  #hasArray = false;
  #line = 1;
  #rest: Reader | undefined;

  constructor(
    private readonly maxEventBytes: number,
    private readonly emit: Emit,
  ) {
    this.#element = new Gatherer(maxEventBytes, emit);
  }

  read(chunk: Buffer): void {
    const stop = this.#rest ? 0 : this.#readArrays(chunk);
    if (stop === chunk.length) return;
    this.#rest ??= new DocumentReader(this.maxEventBytes, (piece) =>
      this.emit({ ...piece, line: piece.line + this.#line - 1 }),
    );
    this.#rest.read(chunk.subarray(stop));
  }

  pause(): void {
    this.#rest?.pause?.();
  }

  end(cut?: string): void {
    if (this.#rest) this.#rest.end(cut);
    else if (this.#isInElement) this.#element.finish(cut ?? UNCLOSED);
    else if (this.#nesting.depth > 0 && cut === undefined)
      this.emit({ value: new Payload(Buffer.alloc(0)), line: this.#line, defect: UNCLOSED });
  }

  /** Returns where the arrays stop. */
  #readArrays(chunk: Buffer): number {
    const nesting = this.#nesting;
    const scanner = new Scanner(chunk, chunk.length, 'strict', 0);
    let start = 0;
    let startLine = this.#line;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at] as number;
      const wasOutside = nesting.depth === 0;
      if (byte === LINE_FEED) this.#line++;
      if (wasOutside && byte === OPEN_ARRAY) this.#hasArray = true;
      else if (wasOutside && !isSpace(byte) && !(byte === 0 && this.#hasArray)) return at;
      nesting.step(byte);
      if (wasOutside) continue;
      if (nesting.depth === 0 || (byte === COMMA && nesting.depth === 1 && nesting.place === 'structure')) {
        if (this.#isInElement && start < at) this.#element.finishWith(chunk, start, at, startLine);
        else this.#element.finish();
        this.#isInElement = false;
      } else if (!this.#isInElement && !isSpace(byte)) {
        this.#isInElement = true;
        start = at;
        startLine = this.#line;
        if (isOpener(byte)) at = this.#skipInside(scanner, chunk, at);
      }
    }
    if (this.#isInElement) this.#element.add(chunk, start, chunk.length, startLine);
    return chunk.length;
  }

  /** Passes over what a valid element has between its brackets, which the scanner does several times faster. */
  #skipInside(scanner: Scanner, chunk: Buffer, opener: number): number {
    scanner.hasMetGap = false;
    const end = scanner.scan(opener);
    if (end < 0) return opener;
    if (scanner.hasMetGap) for (let at = opener; at < end; at++) if (chunk[at] === LINE_FEED) this.#line++;
    return end - 2;
  }
}
