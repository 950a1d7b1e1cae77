import { isUtf8 } from 'node:buffer';
import type { ByteSlice } from '../../support/byte-slice.js';
import { locate } from '../outline.js';
import { Payload } from '../payload.js';
import { COMMA, isOpener, LINE_FEED, OPEN_ARRAY, OPEN_OBJECT, skipPadding, skipSpace } from '../syntax.js';
import { Envelope } from './envelope.js';
import { type Limits, NOT_UTF8, type Piece, Pieces, Rejected } from './pieces.js';
import { endOfValue } from './salvage.js';
import { type ArrayPlan, copiesOf, unnest } from './unnest.js';
import { ValueReader } from './value-reader.js';

/** How a body that was meant as JSON starts, and a line of text such as `[12] started` does not. */
const JSON_START = /^\s*(?:\{|\[\s*(?:[{["']|[-\d.]+\s*,))/;
const SNIFFED_BYTES = 256;

/** What a body turned out to be: JSON with an array that a rule splits, other JSON, or something else. */
type BodyKind = 'array' | 'values' | 'not-json';

/** Splits a body of one or more JSON values. Each gives the records of the first plan that fits it, or else itself. */
export class JsonBody {
  #kind: BodyKind = 'values';
  readonly #reader: ValueReader;

  constructor(
    readonly body: Buffer,
    readonly plans: readonly ArrayPlan[],
    readonly out: Pieces,
  ) {
    this.#reader = new ValueReader(body, out);
  }

  split(): BodyKind {
    const { body, out } = this;
    for (let at = skipSpace(body, 0); at < body.length; ) at = this.#separator(this.#value(at));
    out.madeBytes += this.#reader.outlineBytes;
    const isDamaged = out.pieces.some((piece) => piece instanceof Rejected);
    const isJson =
      !isDamaged || out.pieces.some(isStructured) || JSON_START.test(body.toString('latin1', 0, SNIFFED_BYTES));
    return isJson ? this.#kind : 'not-json';
  }

  #separator(start: number): number {
    const { body } = this;
    const at = skipPadding(body, start);
    if (body[at] !== COMMA) return at;
    const next = skipPadding(body, at + 1);
    if (next < body.length && body[next] !== OPEN_OBJECT) return at;
    this.out.repairs++;
    return next;
  }

  #value(start: number): number {
    const reader = this.#reader;
    // Only to scan each byte once in both of the common cases: an envelope, and a record that has none.
    const early = this.plans.some((plan) => this.#opens(start, plan)) ? this.#envelope(start) : undefined;
    if (early !== undefined) return early;

    const record = reader.read(start);
    const { end, isMended } = reader;
    if (record && (isOpener(this.body[start]) || (!isMended && this.#endsLine(end)))) {
      if (this.plans.some((plan) => hasArray(record, plan))) return this.#envelope(start) ?? end;
      if (isMended) this.out.repairs++;
      this.out.add(record);
      return end;
    }
    return this.#envelope(start) ?? this.#salvage(start, record ? start : end);
  }

  /** Whether the value's first token is the plan's array, or its first member is on the way there. */
  #opens(start: number, { outer: { steps } }: ArrayPlan): boolean {
    const [step] = steps;
    if (typeof step !== 'object') return this.body[start] === OPEN_ARRAY;
    return this.body[start] === OPEN_OBJECT && step.seemsAt(this.body, skipSpace(this.body, start + 1));
  }

  #endsLine(end: number): boolean {
    const next = skipPadding(this.body, end);
    return next === this.body.length || this.body.subarray(end, next).includes(LINE_FEED);
  }

  #envelope(start: number): number | undefined {
    const { out } = this;
    const first = out.pieces.length;
    for (const plan of this.plans) {
      const envelope = new Envelope(this.#reader, plan.outer, out);
      const end = envelope.split(start);
      if (end === undefined) continue;
      this.#kind = 'array';
      if (!plan.isFlat) this.#unnest(out.pieces.splice(first), plan, envelope);
      return end;
    }
    return undefined;
  }

  #unnest(elements: readonly Piece[], plan: ArrayPlan, envelope: Envelope): void {
    const copies = copiesOf(plan.outer.fields, (field) => envelope.find(field));
    for (const element of elements) {
      if (element instanceof Rejected) this.out.add(element);
      else unnest(element, plan, copies, this.out);
    }
  }

  #salvage(start: number, fault: number): number {
    const end = this.#reader.isExhausted ? this.body.length : endOfValue(this.body, start, start, fault);
    this.out.add(this.#reader.damaged(start, end, fault));
    return end;
  }
}

/** All the values of a body, mended, or else why it cannot be read as a whole. */
export type JsonValues<Value = Payload> =
  | { readonly kind: 'values'; readonly values: readonly Value[] }
  | { readonly kind: 'damaged' | 'not-json'; readonly reason: string };

/** Throws past a limit. */
export function readValues(body: ByteSlice, limits: Limits): JsonValues {
  const out = new Pieces(body, limits);
  const kind = new JsonBody(body.bytes, [], out).split();
  if (kind === 'not-json') return { kind, reason: notJson(body.bytes) };
  const damage = out.pieces.find((piece) => piece instanceof Rejected);
  if (damage) return { kind: 'damaged', reason: damage.reason };
  return { kind: 'values', values: out.pieces.filter((piece) => piece instanceof Payload) };
}

export function notJson(body: Buffer): string {
  return isUtf8(body) ? 'The body is not JSON.' : NOT_UTF8;
}

function hasArray(record: ByteSlice, plan: ArrayPlan): boolean {
  const found = locate(record, plan.outer.steps);
  return found !== undefined && found.buffer[found.start] === OPEN_ARRAY;
}

function isStructured(piece: ByteSlice): boolean {
  return !(piece instanceof Rejected) && isOpener(piece.buffer[piece.start]);
}
