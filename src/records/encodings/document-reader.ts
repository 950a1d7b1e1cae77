import { isUtf8 } from 'node:buffer';
import { Payload } from '../payload.js';
import { CLOSE_OBJECT, isOpener, skipByteOrderMark, skipSpace } from '../syntax.js';
import { NOT_UTF8 } from './charset.js';
import { Nesting } from './nesting.js';
import { type Fit, hasControls, type Line, lineOf, OpenDocument, OpenNoise, type OpenPiece } from './open-document.js';
import {
  type Emit,
  Gatherer,
  lineReader,
  type Piece,
  type Reader,
  startOfLineBreak,
  withoutLineBreak,
} from './reader.js';
import { RecordFinder } from './record-finder.js';

/** Each is an object in memory, and may become an event at the same moment as all the others. */
const MAX_DOUBTED_LINES = 50_000;
/** A writer does not linger in the middle of a string. */
const MAX_PAUSES = 3;

/** Lines that may or may not belong to the open piece. */
interface Doubt {
  readonly lines: Piece[];
  fit: Fit;
  bytes: number;
  pauses: number;
}

/**
 * Emits each line, but keeps together the lines of one JSON document. Nothing is checked, so that a later step can
 * repair what is damaged, and a document that never closes does not swallow the lines after it.
 */
export class DocumentReader implements Reader {
  readonly #lines: Reader;
  readonly #gathered: Gatherer;
  readonly #records = new RecordFinder();
  /** Lines to read, the next one last. Those that were in doubt come back here. */
  readonly #unread: Piece[] = [];
  #open: OpenPiece | undefined;
  #doubt: Doubt | undefined;
  #isAfterJson = false;
  /** Why the input ended early. */
  #cut: string | undefined;

  constructor(
    private readonly maxEventBytes: number,
    private readonly emit: Emit,
  ) {
    this.#gathered = new Gatherer(maxEventBytes, (piece) => this.#emitTrimmed(piece));
    this.#lines = lineReader(maxEventBytes, (piece) => this.#take(piece));
  }

  read(chunk: Buffer): void {
    this.#lines.read(chunk);
  }

  pause(): void {
    const doubt = this.#doubt;
    if (doubt?.fit === 'text' ? ++doubt.pauses === MAX_PAUSES : this.#open?.state === 'balanced') {
      this.#close();
      this.#readOn();
    }
  }

  end(cut?: string): void {
    this.#cut = cut;
    this.#lines.end(cut);
    this.#closeAll();
  }

  #take(piece: Piece): void {
    const { value, line, defect } = piece;
    const document = defect === undefined && !this.#open ? this.#documentOn(value) : undefined;
    if (document) {
      this.#isAfterJson = true;
      this.emit({ value: document, line });
    } else if (defect === undefined) {
      this.#readLine(this.#unpadded(piece));
      this.#readOn();
    } else {
      this.#closeAll();
      const lacksOnlyLineBreak = defect === this.#cut && value.bytes.at(-1) === CLOSE_OBJECT && isOneDocument(value);
      this.emit(lacksOnlyLineBreak ? { value, line } : piece);
    }
  }

  /** Undefined unless the line is one document, as nearly every line of JSON lines is. */
  #documentOn(line: Payload): Payload | undefined {
    const { buffer, start, end } = line;
    const record = this.#records.find(buffer, start, startOfLineBreak(buffer, start, end));
    return record ?? (isOneDocument(line) ? withoutLineBreak(line) : undefined);
  }

  #readOn(): void {
    for (let piece = this.#unread.pop(); piece; piece = this.#unread.pop()) this.#readLine(this.#unpadded(piece));
  }

  #readLine(piece: Piece): void {
    const line = lineOf(piece.value);
    const open = this.#open;
    if (!open) {
      if (line) this.#begin(piece, line);
      return;
    }
    const fit = line ? open.read(line) : (this.#doubt?.fit ?? 'part');
    if (fit === 'apart') {
      this.#unread.push(piece);
      this.#close();
    } else if (fit === 'part') {
      this.#gatherDoubted();
      this.#gather(piece);
      if (open.state === 'whole') this.#close();
    } else {
      this.#hold(piece, fit);
    }
  }

  #begin(piece: Piece, line: Line): void {
    this.#isAfterJson = isOpener(line.first);
    if (!this.#isAfterJson && isUtf8(piece.value.bytes)) {
      this.#emitTrimmed(piece);
      return;
    }
    this.#gather(piece);
    if (this.#isAfterJson) this.#open = new OpenDocument(line);
    else if (hasControls(piece.value)) this.#open = new OpenNoise();
    else this.#gathered.finish(NOT_UTF8);
    if (this.#open?.state === 'whole') this.#close();
  }

  #hold(piece: Piece, fit: Fit): void {
    this.#doubt ??= { lines: [], fit, bytes: 0, pauses: 0 };
    const doubt = this.#doubt;
    doubt.lines.push(piece);
    doubt.fit = fit;
    doubt.bytes += piece.value.byteLength;
    if (doubt.lines.length < MAX_DOUBTED_LINES && doubt.bytes <= this.maxEventBytes) return;
    // Valid JSON must never be cut.
    if (fit === 'value') this.#gatherDoubted();
    else this.#close();
  }

  #gatherDoubted(): void {
    if (!this.#doubt) return;
    for (const piece of this.#doubt.lines) this.#gather(piece);
    this.#doubt = undefined;
  }

  #gather({ value: { buffer, start, end }, line }: Piece): void {
    this.#gathered.add(buffer, start, end, line);
  }

  /** Ends the open piece before the lines that are in doubt. */
  #close(): void {
    this.#gathered.finish(this.#open?.state === 'open' ? this.#cut : this.#open?.defect);
    if (this.#doubt) for (const piece of this.#doubt.lines.reverse()) this.#unread.push(piece);
    this.#open = undefined;
    this.#doubt = undefined;
  }

  #closeAll(): void {
    while (this.#open) {
      this.#close();
      this.#readOn();
    }
  }

  /** Without a byte order mark, or the NUL padding of the document before it. */
  #unpadded(piece: Piece): Piece {
    const { buffer, start, end } = piece.value;
    let first = start;
    if (this.#isAfterJson && this.#open?.state !== 'open') {
      for (let at = skipSpace(buffer, first, end); at < end && buffer[at] === 0; at = skipSpace(buffer, first, end)) {
        first = at + 1;
      }
    }
    first = skipByteOrderMark(buffer, first, end);
    return first === start ? piece : { value: new Payload(buffer, first, end), line: piece.line };
  }

  #emitTrimmed(piece: Piece): void {
    this.emit(piece.defect ? piece : { value: withoutLineBreak(piece.value), line: piece.line });
  }
}

function isOneDocument({ buffer, start, end }: Payload): boolean {
  if (!isOpener(buffer[start])) return false;
  const nesting = new Nesting();
  nesting.advance(buffer, start, end);
  return nesting.depth === 0;
}
