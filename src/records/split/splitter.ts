import type { ByteSlice } from '../../support/byte-slice.js';
import { parseOptions } from '../../support/options.js';
import { type Condition, Content, compileCondition } from './condition.js';
import { JsonBody, notJson } from './json-body.js';
import { type EventFacts, type Limits, Pieces, rejectFor, rejectWhole, type Split, splitEmpty } from './pieces.js';
import { DEFAULT_LIMITS, type RuleSets, ruleSetsSchema, type SplitRule } from './rules.js';
import { planText, type TextPlan } from './text-body.js';
import { type ArrayPlan, planArray } from './unnest.js';
import { unquote, unwrap } from './unwrap.js';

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

/** Splits the bodies of events. It does no I/O, keeps nothing between events, and throws for no body. */
export class Splitter {
  readonly #rules: readonly Rule[];
  /** Made once, if no rule has a condition. */
  readonly #onlyChoice: Choice | undefined;

  constructor(ruleSets: RuleSets) {
    this.#rules = parseOptions('splitRecords', ruleSetsSchema, ruleSets).flatMap(({ rules }) => rules.map(compile));
    this.#onlyChoice = this.#rules.some(({ condition }) => condition) ? undefined : choose(this.#rules);
  }

  /** Undefined if the event stays whole. */
  split(received: ByteSlice, event: EventFacts, limits: Limits = DEFAULT_LIMITS): Split | undefined {
    try {
      const rules = this.#onlyChoice
        ? this.#rules
        : this.#rules.filter(({ condition }) => condition?.(event) !== false);
      const first = rules[0];
      if (!first || (first.type === 'whole' && !first.condition)) return undefined;
      if (received.byteLength === 0) return splitEmpty(received, event);
      return this.#unwrapAndSplit(received, event, rules, new Pieces(received, limits));
    } catch (error) {
      return rejectFor(error, received);
    }
  }

  #unwrapAndSplit(received: ByteSlice, event: EventFacts, rules: readonly Rule[], out: Pieces): Split | undefined {
    const body = unwrap(received.bytes, out);
    const unquoted = unquote(body, out);
    const choice =
      this.#onlyChoice ?? choose(rules, { event, content: Content.ofUnwrapped(body, unquoted, out.limits) });
    if ((unquoted && splitJson(unquoted, choice, out)) || splitJson(body, choice, out)) return out;
    const { takesValues, otherwise } = choice;
    if (typeof otherwise === 'function') {
      otherwise(body, out);
      return out;
    }
    if (otherwise === 'whole' || !takesValues) return undefined;
    return rejectWhole(received, notJson(body));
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
  if (rule.type === 'array') return { type: 'array', condition, plan: planArray(rule) };
  if (rule.type === 'values' || rule.type === 'whole') return { type: rule.type, condition };
  return { type: 'text', condition, plan: planText(rule) };
}

/** A body of another kind than a condition asks about is left to later rules, as it is by a rule for JSON. */
function choose(rules: readonly Rule[], subject?: { readonly event: EventFacts; readonly content: Content }): Choice {
  const choice: Choice = { arrays: [], takesValues: false, otherwise: undefined };
  let takesArrays = true;
  for (const rule of rules) {
    if (subject && rule.condition && rule.condition(subject.event, subject.content) !== true) continue;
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
