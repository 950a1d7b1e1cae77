import { isUtf8 } from 'node:buffer';
import type { ByteSlice } from '../../core/byte-slice.js';
import { hasCode, messageOf } from '../../core/errors.js';
import { parseOptions } from '../../core/options.js';
import { skipByteOrderMark } from '../syntax.js';
import { type Condition, compileCondition, type EventFacts } from './condition.js';
import { JsonBody } from './json-body.js';
import { NOT_UTF8, Pieces, pastLimit, Rejected, type Split, UNSPLITTABLE } from './pieces.js';
import { type RuleSets, ruleSetsSchema, type SplitLimits, type SplitRule, splitLimitsSchema } from './rules.js';
import { planText, type TextPlan } from './text-body.js';
import { type ArrayPlan, planArray } from './unnest.js';
import { inflate, isGzip, unquote } from './unwrap.js';

type Rule = { readonly condition: Condition | undefined } & (
  | { readonly type: 'array'; readonly plan: ArrayPlan }
  | { readonly type: 'text'; readonly plan: TextPlan }
  | { readonly type: 'values' | 'whole' }
);

/** The rules that apply to one body: those that read it as JSON, then the first that takes any body. */
interface Choice {
  readonly arrays: ArrayPlan[];
  takesValues: boolean;
  otherwise: TextPlan | 'whole' | undefined;
}

const NOTHING: Split = { pieces: [], repairs: 0, madeBytes: 0 };

/** Splits the bodies of events. It does no I/O, keeps nothing between events, and throws for no body. */
export class Splitter {
  readonly #rules: readonly Rule[];
  readonly #limits: Required<SplitLimits>;

  constructor(ruleSets: RuleSets, limits: SplitLimits = {}) {
    this.#rules = parseOptions('splitRecords', ruleSetsSchema, ruleSets).flatMap(({ rules }) => rules.map(compile));
    this.#limits = parseOptions('splitRecords', splitLimitsSchema, limits);
  }

  /** Undefined if the event stays whole. */
  split(received: ByteSlice, event: EventFacts): Split | undefined {
    const rules = this.#rules.filter(({ condition }) => condition?.holdsForEvent(event) ?? true);
    const [first] = rules;
    if (!first || (first.type === 'whole' && !first.condition)) return undefined;
    if (received.byteLength === 0) return NOTHING;
    try {
      return this.#unwrapAndSplit(received, rules);
    } catch (error) {
      if (hasCode(error, UNSPLITTABLE)) return rejectWhole(received, messageOf(error));
      throw error;
    }
  }

  #unwrapAndSplit(received: ByteSlice, rules: readonly Rule[]): Split | undefined {
    const limits = this.#limits;
    if (received.byteLength > limits.maxEventBytes)
      throw pastLimit('The event has more bytes', 'maxEventBytes', limits);
    const { bytes } = received;
    const inflated = isGzip(bytes) ? inflate(bytes, limits) : undefined;
    const body = withoutByteOrderMark(inflated ?? bytes);
    const unquoted = unquote(body);

    let split = unquoted && this.#splitJson(unquoted, choose(rules, unquoted));
    if (split instanceof Pieces) split.madeBytes += unquoted?.length ?? 0;
    else split = this.#splitBody(body, choose(rules, body));

    if (split === 'not-json') return rejectWhole(received, isUtf8(body) ? 'The body is not JSON.' : NOT_UTF8);
    if (split && inflated) split.madeBytes += inflated.buffer.byteLength;
    return split;
  }

  #splitBody(body: Buffer, choice: Choice): Pieces | 'not-json' | undefined {
    const json = this.#splitJson(body, choice);
    const { otherwise } = choice;
    if (json instanceof Pieces || otherwise === undefined) return json;
    if (otherwise === 'whole') return undefined;
    const out = new Pieces(this.#limits);
    otherwise(body, out);
    return out;
  }

  /** Undefined if the body is none of these rules' business. */
  #splitJson(body: Buffer, { arrays, takesValues }: Choice): Pieces | 'not-json' | undefined {
    if (arrays.length === 0 && !takesValues) return undefined;
    const out = new Pieces(this.#limits);
    const kind = new JsonBody(body, arrays, out).split();
    if (kind !== 'array' && !takesValues) return undefined;
    if (kind === 'not-json') return kind;
    return out;
  }
}

function compile(rule: SplitRule): Rule {
  const condition = rule.when && compileCondition(rule.when);
  switch (rule.type) {
    case 'array':
      return { type: 'array', condition, plan: planArray(rule) };
    case 'values':
    case 'whole':
      return { type: rule.type, condition };
    default:
      return { type: 'text', condition, plan: planText(rule) };
  }
}

function choose(rules: readonly Rule[], body: Buffer): Choice {
  const choice: Choice = { arrays: [], takesValues: false, otherwise: undefined };
  let takesArrays = true;
  for (const rule of rules) {
    if (rule.condition && !rule.condition.holdsForBody(body)) continue;
    if (rule.type === 'array') {
      if (takesArrays) choice.arrays.push(rule.plan);
    } else if (rule.type === 'values') {
      choice.takesValues = true;
      // With no condition it is a last resort, or no array rule could follow azure_records.
      takesArrays &&= !rule.condition;
    } else {
      choice.otherwise = rule.type === 'text' ? rule.plan : 'whole';
      break;
    }
  }
  return choice;
}

function withoutByteOrderMark(body: Buffer): Buffer {
  const start = skipByteOrderMark(body, 0, body.length);
  return start === 0 ? body : body.subarray(start);
}

function rejectWhole(received: ByteSlice, reason: string): Split {
  return { ...NOTHING, pieces: [new Rejected(received, reason)] };
}
