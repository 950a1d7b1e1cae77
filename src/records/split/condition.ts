import { isUtf8 } from 'node:buffer';
import { ByteSlice } from '../../support/byte-slice.js';
import { RxhubError } from '../../support/errors.js';
import { outline } from '../outline.js';
import { canonicalNumber } from '../parse.js';
import { compilePath, keyOf, keySpelled, sliceAt } from '../path.js';
import { JsonRecord } from '../payload.js';
import { isOpener, QUOTE } from '../syntax.js';
import { type JsonValues, readValues } from './json-body.js';
import { type EventFacts, type Limits, NOT_UTF8, Pieces } from './pieces.js';
import { DEFAULT_LIMITS, type Scalar, type SplitCondition } from './rules.js';
import { matching } from './text-body.js';
import { unquote, unwrap } from './unwrap.js';

/** The body is not the kind of thing that the condition asks about: sound JSON, or text. */
interface OtherKind {
  readonly reason: string;
}

/** In two parts, so that a body is inflated only if a rule may apply to it. */
export interface Condition {
  readonly readsBody: boolean;
  holdsForEvent(event: EventFacts): boolean;
  /** Throws for a body of the right kind that it cannot judge. */
  holdsForBody(content: Content): boolean | OtherKind;
}

export function compileCondition({ source, properties = {}, contains, matches, fields }: SplitCondition): Condition {
  const hubs = source === undefined ? undefined : [source].flat().map((hub) => hub.toLowerCase());
  const expected = Object.entries(properties).map(([name, value]) => ({ name, value: new Expected(value) }));
  const tests: BodyTest[] = [];
  if (contains !== undefined) tests.push(containsTest(contains));
  if (matches !== undefined) tests.push(matchesTest(matches));
  if (fields !== undefined) tests.push(fieldsTest(fields));
  return {
    readsBody: tests.length > 0,
    holdsForEvent: ({ hub, properties: own }) =>
      (!hubs || hubs.includes(hub.toLowerCase())) &&
      expected.every(({ name, value }) => Object.hasOwn(own, name) && value.isProperty(own[name])),
    holdsForBody(content: Content): boolean | OtherKind {
      for (const test of tests) {
        const verdict = test(content);
        if (verdict !== true) return verdict;
      }
      return true;
    },
  };
}

/** Whether the condition holds for a record. There is no later rule to ask, so it throws for any that it cannot judge. */
export function compileFilter(condition: SplitCondition): (record: ByteSlice, event: EventFacts) => boolean {
  const { readsBody, holdsForEvent, holdsForBody } = compileCondition(condition);
  return (record, event) => {
    const verdict = holdsForEvent(event) && (!readsBody || holdsForBody(Content.ofRecord(record, DEFAULT_LIMITS)));
    if (typeof verdict === 'boolean') return verdict;
    throw cannotJudge(verdict.reason);
  };
}

function cannotJudge(reason: string): RxhubError {
  return new RxhubError('undecodable', `The condition cannot be judged. ${reason}`);
}

type BodyTest = Condition['holdsForBody'];

function containsTest(text: string): BodyTest {
  const needle = Buffer.from(text);
  return (content) => content.body.bytes.includes(needle) || notFoundIn(content);
}

function matchesTest(source: string): BodyTest {
  const pattern = new RegExp(source);
  return (content) => matching('matches', () => pattern.test(content.body.bytes.toString())) || notFoundIn(content);
}

/** What is not UTF-8 may have the text all the same, in another charset or compressed. */
function notFoundIn(content: Content): false | OtherKind {
  return content.isText ? false : { reason: NOT_UTF8 };
}

function fieldsTest(fields: Readonly<Record<string, Scalar>>): BodyTest {
  const expected = Object.entries(fields).map(([at, value]) => ({ path: compilePath(at), value: new Expected(value) }));
  const holdsFor = (json: ByteSlice): boolean => expected.every(({ path, value }) => value.isJson(sliceAt(json, path)));
  return ({ values: read }) => {
    if (read.kind !== 'values') return read;
    let held = 0;
    for (const value of read.values) if (holdsFor(value)) held++;
    if (held === 0 || held === read.values.length) return held > 0;
    throw cannotJudge("It holds for only some of the body's JSON values. Put splitRecords before it.");
  };
}

/** A value in a condition. Text equals it if it is spelled the same, and a number or a boolean if it means the same. */
class Expected {
  readonly #text: string;
  readonly #meaning: string;

  constructor(value: Scalar) {
    this.#text = String(value);
    this.#meaning = meaningOf(this.#text);
  }

  isJson(json: ByteSlice | undefined): boolean {
    const text = json && keySpelled(json);
    if (!json || text === undefined) return false;
    const first = json.buffer[json.start];
    return text === this.#text || (first !== QUOTE && !isOpener(first) && meaningOf(text) === this.#meaning);
  }

  isProperty(value: unknown): boolean {
    if (typeof value === 'string' || Buffer.isBuffer(value)) return String(value) === this.#text;
    if (typeof value === 'object' && value !== null) return keyOf(value) === this.#text;
    return meaningOf(String(value)) === this.#meaning;
  }
}

function meaningOf(scalar: string): string {
  return canonicalNumber(scalar) ?? scalar.toLowerCase();
}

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
