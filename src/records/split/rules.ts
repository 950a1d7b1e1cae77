import { z } from 'zod';
import { nearestName, positiveInteger } from '../../support/options.js';
import { conditionSchema, NOT_A_PATH, patternSchema, type SplitCondition } from '../conditions/schema.js';
import { isSameStep, type Step } from '../outline.js';
import { type Path, parsePath } from '../path.js';

/**
 * Makes a record of each element of an array, and drops what is beside the array unless it is copied. On a path through
 * several arrays, an element that lacks the next one is a record as it stands. An empty array gives no records.
 */
export interface ArrayRule {
  readonly type: 'array';
  /** Where the array is; `[*]` goes through an outer one, as in `$.orders[*].lines`. Default `$`. */
  readonly path?: string;
  /**
   * Fields of the values around the array to put in each record: the new name, and the path from the root. A copy never
   * overwrites a record's own field.
   */
  readonly copy?: Readonly<Record<string, string>>;
  /** Puts each element under this name. Where fields are copied, one that is not an object goes under `value`. */
  readonly as?: string;
}

/**
 * Splits at LF or CRLF, at the `delimiter`, or at each match of `pattern`, which has the `m` flag. Blank pieces are
 * left out. `regex` rejects a body that is not UTF-8.
 */
export type TextRule =
  | { readonly type: 'lines' }
  | { readonly type: 'delimiter'; readonly delimiter: string }
  | { readonly type: 'regex'; readonly pattern: string };

/**
 * `values` makes a record of each JSON value; without `when`, it gives way to `array` rules after it. `whole` keeps the
 * body as one record. A body may hold several JSON values: the rules apply to each, and once one is split, those that
 * no rule fits are records too. For `array` and `values`, a JSON string that holds an object or an array is unwrapped
 * once. An event that gives no records counts as dropped, and one with properties but no body is one empty record.
 */
export type SplitRule = { readonly when?: SplitCondition } & (
  | ArrayRule
  | TextRule
  | { readonly type: 'values' }
  | { readonly type: 'whole' }
);

export interface RuleSet {
  readonly name: string;
  readonly rules: readonly SplitRule[];
}

/**
 * Beside its `flowTuple`, a flow log's record has `time`, `macAddress`, `category`, `operationName` and `rule`. An
 * NSG's also has `systemId`, `resourceId`, `Version` and `mac`; a VNet's has `flowLogVersion`, `flowLogGUID`,
 * `flowLogResourceID`, `targetResourceID` and `aclID`.
 */
export type BuiltInRuleSet = 'azure_records' | 'json_array' | 'lines' | 'whole' | 'nsg_flow_logs' | 'vnet_flow_logs';

/** In order: the first rule whose condition holds wins. */
export type RuleSets = readonly (BuiltInRuleSet | RuleSet)[];

export interface SplitLimits {
  /** The most that an event may hold, and the most that may be inflated or copied from it in all. Default 100 MiB. */
  readonly maxEventBytes?: number;
  /** The most records and rejects that one event may give. Default 500,000. */
  readonly maxRecordsPerEvent?: number;
}

/** Exactly as Azure spells it: an event's own `Records` is no envelope, and what is beside it must stay. */
const RECORDS = '$["records"]';
const RECORD = `${RECORDS}[*]`;
const NSG_RULE = `${RECORD}.properties.flows[*]`;
const VNET_FLOW = `${RECORD}.flowRecords.flows[*]`;

function fieldsOf(parent: string, ...names: string[]): Record<string, string> {
  return Object.fromEntries(names.map((name) => [name, `${parent}.${name}`]));
}

export const BUILT_IN: Readonly<Record<BuiltInRuleSet, readonly SplitRule[]>> = {
  azure_records: [{ type: 'array', path: RECORDS }, { type: 'array', path: '$' }, { type: 'values' }],
  json_array: [{ type: 'array', path: '$' }],
  lines: [{ type: 'lines' }],
  whole: [{ type: 'whole' }],
  nsg_flow_logs: [
    {
      when: { contains: '"NetworkSecurityGroupFlowEvent"' },
      type: 'array',
      path: `${NSG_RULE}.flows[*].flowTuples`,
      as: 'flowTuple',
      copy: {
        ...fieldsOf(RECORD, 'time', 'systemId', 'macAddress', 'category', 'resourceId', 'operationName'),
        ...fieldsOf(`${RECORD}.properties`, 'Version'),
        ...fieldsOf(NSG_RULE, 'rule'),
        ...fieldsOf(`${NSG_RULE}.flows[*]`, 'mac'),
      },
    },
  ],
  vnet_flow_logs: [
    {
      when: { contains: '"FlowLogFlowEvent"' },
      type: 'array',
      path: `${VNET_FLOW}.flowGroups[*].flowTuples`,
      as: 'flowTuple',
      copy: {
        ...fieldsOf(RECORD, 'time', 'flowLogVersion', 'flowLogGUID', 'macAddress', 'category'),
        ...fieldsOf(RECORD, 'flowLogResourceID', 'targetResourceID', 'operationName'),
        ...fieldsOf(VNET_FLOW, 'aclID'),
        ...fieldsOf(`${VNET_FLOW}.flowGroups[*]`, 'rule'),
      },
    },
  ],
};

/** Some steps read a body as one string, and V8 has none longer than 512 MiB. */
export const MAX_EVENT_BYTES: number = 500 * 2 ** 20;

export const splitLimitsSchema = z.strictObject({
  // Two such events, one of them garbage, fit in twice the default budget.
  maxEventBytes: positiveInteger.max(MAX_EVENT_BYTES).default(100 * 2 ** 20),
  maxRecordsPerEvent: positiveInteger.default(500_000),
});

export const DEFAULT_LIMITS: Required<SplitLimits> = splitLimitsSchema.parse({}, { jitless: true });

const text = z.string().min(1);
const when = conditionSchema.optional();

const arrayRule = z
  .strictObject({
    type: z.literal('array'),
    when,
    path: z.string().refine(parseArrayPath, NOT_A_PATH).optional(),
    copy: z.record(z.string(), z.string().refine(parseLevels, NOT_A_PATH)).optional(),
    as: text.optional(),
  })
  .superRefine(({ path = '$', copy = {} }, context) => {
    const arrays = parseArrayPath(path);
    for (const [name, from] of Object.entries(copy)) {
      const field = parseLevels(from);
      if (!arrays || !field || isParentField(field, arrays)) continue;
      context.addIssue({ code: 'custom', path: ['copy', name], message: `expected a field beside the way to ${path}` });
    }
  });

export const splitRuleSchema: z.ZodType<SplitRule, SplitRule> = z.discriminatedUnion('type', [
  arrayRule,
  z.strictObject({ type: z.literal(['values', 'lines', 'whole']), when }),
  z.strictObject({ type: z.literal('delimiter'), when, delimiter: text }),
  z.strictObject({ type: z.literal('regex'), when, pattern: patternSchema }),
]);

export const ruleSetSchema: z.ZodType<RuleSet, RuleSet> = z.strictObject({
  name: text,
  rules: z.array(splitRuleSchema).min(1),
});

export function isBuiltIn(name: string): name is BuiltInRuleSet {
  return Object.hasOwn(BUILT_IN, name);
}

/** Looks a name up first, where a union would answer every mistake with "invalid input". */
function resolve(entry: unknown, context: z.core.$RefinementCtx): unknown {
  if (typeof entry !== 'string') return entry;
  if (isBuiltIn(entry)) return { name: entry, rules: BUILT_IN[entry] };
  const names = Object.keys(BUILT_IN);
  const nearest = nearestName(entry, names);
  const hint = nearest === undefined ? '' : `did you mean ${nearest}? `;
  context.addIssue(`unknown rule set ${JSON.stringify(entry)} (${hint}built in: ${names.join(', ')})`);
  return z.NEVER;
}

/** Takes `RuleSets`, and gives them with the built-in ones written out. */
export const ruleSetsSchema: z.ZodType<RuleSet[]> = z.array(
  z.preprocess(resolve, ruleSetSchema),
  "expected a list of rule sets, such as ['azure_records']",
);

/** `[*]`, unless it is inside a quoted name. */
const EVERY = /"(?:[^"\\]|\\.)*"|(\[\*\])/g;

/** `$.a[*].b[*].c` as `$.a`, `$.b` and `$.c`: each starts at an element of the array that the one before leads to. */
export function parseLevels(text: string): Path[] | undefined {
  const cuts = [...text.matchAll(EVERY)].filter(([, every]) => every).map(({ index }) => index);
  const levels = [0, ...cuts].map((cut, level) =>
    parsePath(level === 0 ? text.slice(0, cuts[0]) : `$${text.slice(cut + '[*]'.length, cuts[level])}`),
  );
  return levels.every((path) => path !== undefined) ? levels : undefined;
}

/** The arrays that a rule's path goes through. A last `[*]` may be left out. */
export function parseArrayPath(text: string): Path[] | undefined {
  return parseLevels(text.replace(/\[\*\]$/, ''));
}

/** Whether `field` is in one of the values that hold the innermost of `arrays`. */
export function isParentField(field: readonly Path[], arrays: readonly Path[]): boolean {
  const level = field.length - 1;
  return field.every(({ steps }, index) => {
    const way = arrays[index]?.steps;
    if (!way) return false;
    const fork = forkOf(steps, way);
    if (index < level) return fork === steps.length && fork === way.length;
    return fork < steps.length && fork < way.length;
  });
}

/** How many steps a path goes along the way to an array. */
export function forkOf(steps: readonly Step[], way: readonly Step[]): number {
  const fork = steps.findIndex((step, depth) => !isSameStep(step, way[depth]));
  return fork < 0 ? steps.length : fork;
}
