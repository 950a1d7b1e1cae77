import { Payload } from '../payload.js';
import { CARRIAGE_RETURN, LINE_FEED } from '../syntax.js';

/** A record cut from an input, or bytes that could not be read as one. */
export interface Piece {
  readonly value: Payload;
  /** Where it starts, from 1. */
  readonly line: number;
  /** Why it is not a record. `value` then holds the bytes as they came. */
  readonly defect?: string | undefined;
}

export type Emit = (piece: Piece) => void;

/** Cuts one input into pieces, which do not depend on where its chunks end. Throws if the rest cannot be read. */
export interface Reader {
  read(chunk: Buffer): void;
  /** A pipe has kept it waiting for about a second. It may stop holding pieces back for what is yet to come. */
  pause?(): void;
  /** `cut` says why the input stops before its end. What is unfinished then is no record, and has that defect. */
  end(cut?: string): void;
}

export function tooLong(maxEventBytes: number): string {
  return `The record is longer than the limit of ${maxEventBytes} bytes (maxEventBytes).`;
}

/**
 * Gathers a piece that may span chunks, and copies it only if it does.
 * One that outgrows the limit is rejected part by part, so that neither memory swells nor a byte is lost.
 */
export class Gatherer {
  #parts: { readonly buffer: Buffer; readonly start: number; end: number }[] = [];
  #byteLength = 0;
  #line = 1;
  #state: 'empty' | 'gathering' | 'overflowed' = 'empty';

  constructor(
    private readonly maxEventBytes: number,
    private readonly emit: Emit,
  ) {}

  add(buffer: Buffer, start: number, end: number, line: number): void {
    if (start === end) return;
    if (this.#state === 'empty') {
      this.#state = 'gathering';
      this.#line = line;
    }
    const last = this.#parts.at(-1);
    if (last?.buffer === buffer && last.end === start) last.end = end;
    else this.#parts.push({ buffer, start, end });
    this.#byteLength += end - start;
    if (this.#byteLength <= this.maxEventBytes) return;
    this.#state = 'overflowed';
    this.emit(this.#take(tooLong(this.maxEventBytes)));
  }

  /** Emits what was gathered, if anything. */
  finish(defect?: string): void {
    const reason = this.#state === 'overflowed' ? tooLong(this.maxEventBytes) : defect;
    this.#state = 'empty';
    if (this.#byteLength > 0) this.emit(this.#take(reason));
  }

  /** Adds the last part. Most pieces have no other, and are not gathered at all. */
  finishWith(buffer: Buffer, start: number, end: number, line: number): void {
    if (this.#state === 'empty' && end - start <= this.maxEventBytes) {
      this.emit({ value: new Payload(buffer, start, end), line });
      return;
    }
    this.add(buffer, start, end, line);
    this.finish();
  }

  #take(defect: string | undefined): Piece {
    const parts = this.#parts;
    const only = parts.length === 1 ? parts[0] : undefined;
    this.#parts = [];
    this.#byteLength = 0;
    const value = only
      ? new Payload(only.buffer, only.start, only.end)
      : new Payload(Buffer.concat(parts.map(({ buffer, start, end }) => buffer.subarray(start, end))));
    return { value, line: this.#line, defect };
  }
}

/** Emits the whole input as one piece, unless it is empty. */
export function wholeReader(maxEventBytes: number, emit: Emit): Reader {
  const whole = new Gatherer(maxEventBytes, emit);
  return { read: (chunk) => whole.add(chunk, 0, chunk.length, 1), end: (cut) => whole.finish(cut) };
}

/** Emits each line, with its line break. */
export function lineReader(maxEventBytes: number, emit: Emit): Reader {
  const pending = new Gatherer(maxEventBytes, emit);
  let line = 1;
  return {
    read(chunk: Buffer): void {
      let start = 0;
      for (let end = chunk.indexOf(LINE_FEED) + 1; end > 0; end = chunk.indexOf(LINE_FEED, start) + 1) {
        pending.finishWith(chunk, start, end, line++);
        start = end;
      }
      pending.add(chunk, start, chunk.length, line);
    },
    end: (cut) => pending.finish(cut),
  };
}

export function withoutLineBreak(line: Payload): Payload {
  return new Payload(line.buffer, line.start, startOfLineBreak(line.buffer, line.start, line.end));
}

/** `end`, if the line has none. */
export function startOfLineBreak(buffer: Buffer, start: number, end: number): number {
  let at = end;
  if (at > start && buffer[at - 1] === LINE_FEED) at--;
  if (at > start && buffer[at - 1] === CARRIAGE_RETURN) at--;
  return at;
}
