import type { ByteSlice } from '../../support/byte-slice.js';
import { locate, type Name, type Step } from '../outline.js';
import type { Payload } from '../payload.js';
import * as syntax from '../syntax.js';
import { afterColon } from '../tokens.js';
import { type Pieces, Rejected } from './pieces.js';
import { endOfElement, endOfValue, isName } from './salvage.js';
import type { Field, Level } from './unnest.js';
import type { ValueReader } from './value-reader.js';

// Copies, as in the scanner: V8 looks up an import on each use.
const { CLOSE_ARRAY, CLOSE_OBJECT, COLON, COMMA, LINE_FEED, OPEN_ARRAY, OPEN_OBJECT, QUOTE, skipSpace } = syntax;

/** A value beside the way to the array. */
interface Sibling {
  readonly value: Payload;
  /** Whether its name is the field's in letter case too. */
  readonly isExact: boolean;
}

/** An object or an array on the way, `depth` steps along it. */
interface Parent {
  readonly depth: number;
  /** Whether a member has exactly the next step's name. Unknown until one is met that differs only in letter case. */
  hasExact: boolean | undefined;
}

/**
 * Reads one value of a body along a path, and adds the elements of the array there. Each byte is scanned once, or
 * twice if a name on the way is in another letter case.
 * A method that takes a position returns the position after what it read or, negative, `~position` of the fault.
 */
export class Envelope {
  #state: 'searching' | 'found' | 'cut-short' = 'searching';
  #arrayEnd = 0;
  /** Set while the last piece is a record of the array being read. */
  #lastRecordStart: number | undefined;
  #repairs = 0;
  #siblings: Map<Field, Sibling> | undefined;
  readonly #body: Buffer;

  constructor(
    readonly reader: ValueReader,
    readonly level: Level,
    readonly out: Pieces,
  ) {
    this.#body = reader.body;
  }

  /** Where the value ends. Undefined, with nothing added, if it has no array at the path. */
  split(start: number): number | undefined {
    const end = this.#value(start, 0);
    if (this.#state === 'searching') return undefined;
    this.out.repairs += this.#repairs;
    if (end >= 0 || this.#state === 'cut-short') return end < 0 ? ~end : end;
    const restEnd = this.reader.isExhausted ? this.#body.length : endOfValue(this.#body, start, this.#arrayEnd, ~end);
    this.out.add(this.reader.damaged(this.#arrayEnd, restEnd, ~end));
    return restEnd;
  }

  /** One of the level's fields. It may come after the array, so ask once that is split. */
  find(field: Field): ByteSlice | undefined {
    const sibling = this.#siblings?.get(field);
    return sibling && locate(sibling.value, field.steps.slice(field.fork + 1));
  }

  #value(start: number, depth: number): number {
    const step = this.level.steps[depth];
    const opener = step === undefined || typeof step === 'number' ? OPEN_ARRAY : OPEN_OBJECT;
    if (this.#body[start] === opener) return step === undefined ? this.#elements(start) : this.#parent(start, depth);
    return depth > 0 && this.#read(start) ? this.reader.end : ~start;
  }

  #parent(start: number, depth: number): number {
    const body = this.#body;
    const closer = body[start] === OPEN_OBJECT ? CLOSE_OBJECT : CLOSE_ARRAY;
    const parent: Parent = { depth, hasExact: undefined };
    let at = skipSpace(body, start + 1);
    for (let index = 0; body[at] !== closer; index++) {
      const end = closer === CLOSE_OBJECT ? this.#member(at, parent) : this.#child(index, at, parent);
      if (end < 0) return end;
      at = skipSpace(body, end);
      if (body[at] === closer) break;
      if (body[at] !== COMMA) return ~at;
      at = skipSpace(body, at + 1);
      if (body[at] === closer) this.#repairs++;
    }
    return at + 1;
  }

  #member(start: number, parent: Parent): number {
    const name = this.#read(start);
    if (!name || name.buffer[name.start] !== QUOTE) return ~start;
    const colon = skipSpace(this.#body, this.reader.end);
    return this.#body[colon] === COLON ? this.#child(name, skipSpace(this.#body, colon + 1), parent) : ~colon;
  }

  #child(key: Payload | number, start: number, parent: Parent): number {
    if (this.#isOnTheWay(key, start, parent)) return this.#value(start, parent.depth + 1);
    const value = this.#read(start);
    if (!value) return ~this.reader.end;
    for (const field of this.level.fields) if (field.fork === parent.depth) this.#noteSibling(field, key, value);
    return this.reader.end;
  }

  #isOnTheWay(key: Payload | number, valueStart: number, parent: Parent): boolean {
    const step = this.level.steps[parent.depth];
    if (isKey(key, step)) {
      parent.hasExact = true;
      return true;
    }
    if (!fitsKey(key, step)) return false;
    parent.hasExact ??= this.#hasLaterMember(step, valueStart);
    return !parent.hasExact;
  }

  /** Looks ahead from a member's value, as far as its object is sound. */
  #hasLaterMember(name: Name, valueStart: number): boolean {
    const { reader } = this;
    const body = this.#body;
    for (let end = reader.skip(valueStart); end >= 0; ) {
      const comma = skipSpace(body, end);
      const key = body[comma] === COMMA ? reader.read(skipSpace(body, comma + 1)) : undefined;
      if (!key || key.buffer[key.start] !== QUOTE) break;
      if (name.isAt(key.buffer, key.start)) return true;
      end = reader.skip(afterColon(body, reader.end));
    }
    return false;
  }

  #noteSibling(field: Field, key: Payload | number, value: Payload): void {
    const step = field.steps[field.fork];
    const isExact = isKey(key, step);
    if (!isExact && (!fitsKey(key, step) || this.#siblings?.get(field)?.isExact)) return;
    this.#siblings ??= new Map();
    this.#siblings.set(field, { value, isExact });
  }

  #read(start: number): Payload | undefined {
    const value = this.reader.read(start);
    if (this.reader.isMended) this.#repairs++;
    return value instanceof Rejected ? undefined : value;
  }

  #elements(start: number): number {
    const body = this.#body;
    this.#state = 'found';
    this.#lastRecordStart = undefined;
    let at = skipSpace(body, start + 1);
    while (body[at] !== CLOSE_ARRAY) {
      const end = body[at] === COMMA ? at : this.#element(at);
      if (end < 0) {
        this.#state = 'cut-short';
        return end;
      }
      const hasComma = body[end] === COMMA;
      const next = hasComma ? skipSpace(body, end + 1) : end;
      // A comma too many or too few between whole elements has one reading.
      if (end === at || hasComma === (body[next] === CLOSE_ARRAY)) this.#repairs++;
      at = next;
    }
    this.#arrayEnd = at + 1;
    return at + 1;
  }

  /** Adds a record or a reject, and returns where the next token starts. */
  #element(start: number): number {
    const { reader, out } = this;
    const previous = this.#lastRecordStart;
    this.#lastRecordStart = undefined;
    const body = this.#body;
    const record = reader.read(start);
    const next = record ? skipSpace(body, reader.end) : reader.end;
    if (!record) return this.#salvage(start, next, previous);

    const isCut = next === body.length || (body[next] === OPEN_OBJECT && body[next - 1] === LINE_FEED);
    const isWhole = body[start] === OPEN_OBJECT && (isCut || body[next] === OPEN_OBJECT);
    if (body[next] !== COMMA && body[next] !== CLOSE_ARRAY && !isWhole) {
      if (previous === undefined || !isName(body, start)) return this.#salvage(start, next, previous);
      // A member where an element should be: a brace too many closed the last record early.
      out.pieces.pop();
      return this.#salvage(previous, next);
    }
    if (reader.isMended) this.#repairs++;
    out.add(record);
    this.#lastRecordStart = start;
    if (!isCut) return next;
    // No bytes are left to reject, but records may have been cut off, and that must not pass in silence.
    out.add(reader.damaged(next, next, next));
    return ~next;
  }

  #salvage(start: number, fault: number, previous = start): number {
    const body = this.#body;
    const end = this.reader.isExhausted ? body.length : endOfElement(body, start, fault, previous);
    this.out.add(this.reader.damaged(start, end, fault));
    return body[end] === COMMA || body[end] === CLOSE_ARRAY ? end : ~end;
  }
}

function isKey(key: Payload | number, step: Step | undefined): boolean {
  if (typeof key === 'number' || typeof step !== 'object') return key === step;
  return step.isAt(key.buffer, key.start);
}

function fitsKey(key: Payload | number, step: Step | undefined): step is Name {
  return typeof key !== 'number' && typeof step === 'object' && step.fitsAt(key.buffer, key.start);
}
