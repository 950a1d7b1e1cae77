import { isUtf8 } from 'node:buffer';
import type { ByteSlice } from '../../core/byte-slice.js';
import { parseOptions } from '../../core/options.js';
import { skipByteOrderMark } from '../syntax.js';
import { type Condition, compileCondition, type EventFacts } from './condition.js';
import { JsonBody } from './json-body.js';
import { type Limits, NOT_UTF8, Pieces, rejectFor, rejectWhole, type Split } from './pieces.js';
import { type RuleSets, ruleSetsSchema, type SplitRule, splitLimitsSchema } from './rules.js';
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

const DEFAULT_LIMITS: Limits = splitLimitsSchema.parse({});
const NOTHING: Split = { pieces: [], repairs: 0, madeBytes: 0 };

/** Splits the bodies of events. It does no I/O, keeps nothing between events, and throws for no body. */
export class Splitter {
  readonly #rules: readonly Rule[];
  /** Made once, if no rule has a condition. */
  readonly #onlyChoice: Choice | undefined;

  constructor(ruleSets: RuleSets) {
    this.#rules = parseOptions('splitRecords', ruleSetsSchema, ruleSets).flatMap(({ rules }) => rules.map(compile));
    this.#onlyChoice = this.#rules.some(({ condition }) => condition)
      ? undefined
      : choose(this.#rules, Buffer.alloc(0));
  }

  /** Undefined if the event stays whole. */
  split(received: ByteSlice, event: EventFacts, limits: Limits = DEFAULT_LIMITS): Split | undefined {
    const rules = this.#onlyChoice
      ? this.#rules
      : this.#rules.filter(({ condition }) => condition?.holdsForEvent(event) ?? true);
    const first = rules[0];
    if (!first || (first.type === 'whole' && !first.condition)) return undefined;
    if (received.byteLength === 0) return NOTHING;
    try {
      return this.#unwrapAndSplit(received, rules, new Pieces(received, limits));
    } catch (error) {
      return rejectFor(error, received);
    }
  }

  #unwrapAndSplit(received: ByteSlice, rules: readonly Rule[], out: Pieces): Split | undefined {
    const { bytes } = received;
    const body = withoutByteOrderMark(isGzip(bytes) ? inflate(bytes, out) : bytes);
    const unquoted = unquote(body, out);
    if (unquoted && splitJson(unquoted, this.#onlyChoice ?? choose(rules, unquoted), out)) return out;

    const choice = this.#onlyChoice ?? choose(rules, body);
    if (splitJson(body, choice, out)) return out;
    const { takesValues, otherwise } = choice;
    if (typeof otherwise === 'function') {
      otherwise(body, out);
      return out;
    }
    if (otherwise === 'whole' || !takesValues) return undefined;
    return rejectWhole(received, isUtf8(body) ? 'The body is not JSON.' : NOT_UTF8);
  }
}

/** False, with nothing added, if the body is not JSON that these rules take. */
function splitJson(body: Buffer, { arrays, takesValues }: Choice, out: Pieces): boolean {
  if (arrays.length === 0 && !takesValues) return false;
  return out.keepIf(() => {
    const kind = new JsonBody(body, arrays, out).split();
    return kind === 'array' || (kind === 'values' && takesValues);
  });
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
