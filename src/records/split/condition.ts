import { isUtf8 } from 'node:buffer';
import { ByteSlice } from '../../support/byte-slice.js';
import { RxhubError } from '../../support/errors.js';
import { fieldOfJson, fieldOfProperty } from '../conditions/field.js';
import { compileFieldTest, containsAny, matchesAny } from '../conditions/field-test.js';
import type { FieldTest, OneOrMore, SplitCondition } from '../conditions/schema.js';
import { outline } from '../outline.js';
import { compilePath, sliceAt } from '../path.js';
import { JsonRecord } from '../payload.js';
import { isOpener } from '../syntax.js';
import { type JsonValues, readValues } from './json-body.js';
import { type EventFacts, type Limits, NOT_UTF8, Pieces } from './pieces.js';
import { DEFAULT_LIMITS } from './rules.js';
import { unquote, unwrap } from './unwrap.js';

/** The body was not given, or is not the kind of thing that the condition asks about: sound JSON, or text. */
interface Undecided {
  readonly reason: string;
}

type Verdict = boolean | Undecided;

/**
 * Ask first with no content, so that a body is inflated only if the answer depends on it. Throws for a body of the
 * right kind that it cannot judge.
 */
export type Condition = (event: EventFacts, content?: Content) => Verdict;

type Tests = Readonly<Record<string, FieldTest>>;

const UNREAD: Undecided = { reason: 'The body was not read.' };

export function compileCondition(condition: SplitCondition, inAnyCase: boolean = false): Condition {
  const { source, properties, contains, matches, fields, any, all = [], not, ignoreCase = inAnyCase } = condition;
  const compile = (part: SplitCondition): Condition => compileCondition(part, ignoreCase);
  const parts: Condition[] = [];
  if (source !== undefined) parts.push(sourceTest(source));
  if (properties !== undefined) parts.push(propertiesTest(properties, ignoreCase));
  if (contains !== undefined) parts.push(containsTest(contains, ignoreCase));
  if (matches !== undefined) parts.push(textTest(matchesAny([matches], ignoreCase)));
  if (fields !== undefined) parts.push(fieldsTest(fields, ignoreCase));
  if (any !== undefined) parts.push(decidedBy(true, any.map(compile)));
  if (not !== undefined) parts.push(negated(compile(not)));
  return decidedBy(false, [...parts, ...all.map(compile)]);
}

/** Whether the condition holds for a record. There is no later rule to ask, so it throws for any that it cannot judge. */
export function compileFilter(condition: SplitCondition): (record: ByteSlice, event: EventFacts) => boolean {
  const judge = compileCondition(condition);
  return (record, event) => {
    const early = judge(event);
    const verdict = typeof early === 'boolean' ? early : judge(event, Content.ofRecord(record, DEFAULT_LIMITS));
    if (typeof verdict === 'boolean') return verdict;
    throw cannotJudge(verdict.reason);
  };
}

function cannotJudge(reason: string): RxhubError {
  return new RxhubError('undecodable', `The condition cannot be judged. ${reason}`);
}

/** One part that holds decides `any`, and one that fails decides `all`, even if others are undecided. */
function decidedBy(decisive: boolean, parts: readonly Condition[]): Condition {
  const [only] = parts;
  if (only && parts.length === 1) return only;
  return (event, content) => {
    let undecided: Undecided | undefined;
    for (const part of parts) {
      const verdict = part(event, content);
      if (verdict === decisive) return decisive;
      if (typeof verdict !== 'boolean') undecided ??= verdict;
    }
    return undecided ?? !decisive;
  };
}

/** What is undecided stays so: a damaged record must not pass for one that lacks a value. */
function negated(part: Condition): Condition {
  return (event, content) => {
    const verdict = part(event, content);
    return typeof verdict === 'boolean' ? !verdict : verdict;
  };
}

function sourceTest(source: OneOrMore<string>): Condition {
  const hubs = [source].flat().map((hub) => hub.toLowerCase());
  return ({ hub }) => hubs.includes(hub.toLowerCase());
}

function propertiesTest(tests: Tests, ignoreCase: boolean): Condition {
  const checks = Object.entries(tests).map(([name, test]) => ({ name, check: compileFieldTest(test, ignoreCase) }));
  return ({ properties: own }) =>
    checks.every(({ name, check }) => check(Object.hasOwn(own, name) ? fieldOfProperty(own[name]) : undefined));
}

function bodyTest(test: (content: Content) => Verdict): Condition {
  return (_event, content) => (content ? test(content) : UNREAD);
}

function containsTest(text: string, ignoreCase: boolean): Condition {
  if (ignoreCase) return textTest(containsAny([text], ignoreCase));
  const needle = Buffer.from(text);
  return bodyTest((content) => content.body.bytes.includes(needle) || notFoundIn(content));
}

function textTest(holds: (text: string) => boolean): Condition {
  return bodyTest((content) => holds(content.body.bytes.toString()) || notFoundIn(content));
}

/** What is not UTF-8 may have the text all the same, in another charset or compressed. */
function notFoundIn(content: Content): false | Undecided {
  return content.isText ? false : { reason: NOT_UTF8 };
}

function fieldsTest(tests: Tests, ignoreCase: boolean): Condition {
  const checks = Object.entries(tests).map(([at, test]) => ({
    path: compilePath(at),
    check: compileFieldTest(test, ignoreCase),
  }));
  const holdsFor = (json: ByteSlice | undefined): boolean =>
    checks.every(({ path, check }) => check(fieldOfJson(json && sliceAt(json, path))));
  return bodyTest(({ values: read }) => {
    if (read.kind !== 'values') return read;
    if (read.values.length <= 1) return holdsFor(read.values[0]);
    let held = 0;
    for (const value of read.values) if (holdsFor(value)) held++;
    if (held === 0 || held === read.values.length) return held > 0;
    throw cannotJudge("It holds for only some of the body's JSON values. Put splitRecords before it.");
  });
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
