import { isUtf8 } from 'node:buffer';
import { catchError, EMPTY, identity, isObservable, map, pipe, startWith } from 'rxjs';
import { addOrigin } from '../../operators/add-origin.js';
import { decode } from '../../operators/decode.js';
import { decodeField } from '../../operators/decode-field.js';
import { decodeFlowTuple } from '../../operators/decode-flow-tuple.js';
import { distinctValue } from '../../operators/distinct-value.js';
import { renameFields, setFields } from '../../operators/edit-fields.js';
import { groupByKey } from '../../operators/group-by-key.js';
import { normalize } from '../../operators/normalize.js';
import { hashField, maskField, removeFields, selectFields } from '../../operators/redact-fields.js';
import { sampleValue } from '../../operators/sample-value.js';
import { splitRecords } from '../../operators/split-records.js';
import { labelled } from '../../operators/stage.js';
import { type Doubt, payloadOf, payloadStep, type RecordOperator } from '../../operators/step.js';
import { conditionsWithin, type SplitCondition } from '../../records/conditions/schema.js';
import { EVENT_FORMATS } from '../../records/event-formats.js';
import { compileFilter } from '../../records/split/condition.js';
import { BUILT_IN, isBuiltIn, type RuleSets } from '../../records/split/rules.js';
import { hasCode, messageOf, RxhubError } from '../../support/errors.js';
import { counted } from '../../support/units.js';
import type { Path } from '../dialect.js';
import { choices } from '../findings.js';
import { ACTIONS, type Step, type Steps } from '../step-schema.js';
import { lookupStep } from './lookup.js';
import type { NamedRules, Site } from './site.js';
import { aggregateWindow } from './stateful.js';
import { isThreshold } from './thresholds.js';

export type Operator = RecordOperator<unknown>;

const WITHOUT_OPTIONS: ReadonlyMap<string, () => Operator> = new Map(
  Object.entries({ splitRecords, addOrigin, decodeFlowTuple }),
);

const DROPS_ALL: Doubt<unknown> = {
  isDispelledBy: () => true,
  afterRecords: 10_000,
  warning: (records) =>
    `its condition dropped everything, ${counted(records, 'record')} so far. Check its paths and values, and that events are split before it.`,
};

/** `within` names the lists under `steps` that led here. */
export function buildSteps(steps: Steps = [], path: Path, site: Site, within: readonly string[] = []): Operator {
  noteEarlySteps(steps, path, site);
  const operators = steps.map((step, index) => {
    const at = [...path, index];
    if (site.findings.hasProblemWithin(at)) return identity;
    return (typeof step === 'string' ? named(step, at, site, within) : built(step, at, site, within)) ?? identity;
  });
  return (records) => operators.reduce((source, operator) => operator(source), records);
}

/** Such a step sees a whole batch of logs at once, which is seldom what was meant. */
function noteEarlySteps(steps: Steps, path: Path, { findings }: Site): void {
  const split = steps.findIndex((step) => step === 'splitRecords' || (typeof step === 'object' && step.splitRecords));
  for (const [index, step] of steps.slice(0, Math.max(0, split)).entries()) {
    if (typeof step === 'string') continue;
    if (step.remove ?? step.mask ?? step.hash) {
      findings.note(
        [...path, index],
        'redacts whole events, since splitRecords comes later. For records, put it after.',
      );
    }
    const condition = step.keep ?? step.drop;
    if (!step.sample && !(condition && readsBody(condition))) continue;
    findings.note([...path, index], 'judges whole events, since splitRecords comes later. For records, put it after.');
  }
}

function readsBody(condition: SplitCondition): boolean {
  return [...conditionsWithin(condition)].some(([, { contains, matches, fields }]) => contains ?? matches ?? fields);
}

/** Keeps the records for which the condition is as `wanted`, and rejects those that it cannot judge. */
export function filterBy(condition: SplitCondition, wanted: boolean, mayDropAll: boolean = false): Operator {
  const holds = compileFilter(condition);
  return payloadStep(
    wanted ? 'keep' : 'drop',
    (record) => (holds(record.value, record.event) === wanted ? record : record.drop('filtered')),
    mayDropAll ? undefined : DROPS_ALL,
  );
}

function built(step: Step, path: Path, site: Site, within: readonly string[]): Operator | undefined {
  if (step.use !== undefined) {
    const at = [...path, 'use'];
    return 'with' in step ? exported(step.use, at, site, { options: step.with }) : named(step.use, at, site, within);
  }
  const at = [...path, ...Object.keys(step)];
  return site.findings.attempt(at, (): Operator | undefined => {
    if (step.splitRecords) return splitting(step.splitRecords, at, site);
    if (step.decode) return decode(step.decode);
    if (step.decodeField) return decodeField(step.decodeField);
    if (step.keep) return filterBy(step.keep, true, isThreshold(step.keep, site.config));
    if (step.drop) return filterBy(step.drop, false, isThreshold(step.drop, site.config));
    if (step.set) return labelled('set', setFields(step.set));
    if (step.remove) return labelled('remove', removeFields(step.remove));
    if (step.select) return labelled('select', selectFields(step.select));
    if (step.rename) return labelled('rename', renameFields(step.rename));
    if (step.mask) return labelled('mask', maskField(step.mask));
    if (step.hash) return labelled('hash', hashField(step.hash));
    if (step.sample) return labelled('sample', sampleValue(step.sample));
    if (step.lookup) return lookupStep(step.lookup, at, site);
    if (step.groupByKey) return groupByKey(step.groupByKey);
    if (step.distinct) return labelled(`distinct "${step.distinct.name}"`, distinctValue(step.distinct));
    if (step.window) return labelled(`window "${step.window.name}"`, aggregateWindow(step.window));
    if (step.addOrigin) return addOrigin(step.addOrigin);
    if (step.normalize) return normalize(step.normalize);
    if (step.wrap) return wrapIn(step.wrap);
    const show = EVENT_FORMATS[step.envelope ?? 'json'];
    return payloadStep('envelope', (record) => record.replace(payloadOf(show(record.value, record.origin))));
  });
}

function wrapIn(field: string): Operator {
  return payloadStep('wrap', (record) => {
    if (isUtf8(record.value.bytes)) return record.replace(payloadOf({ [field]: record.value.text() }));
    return record.reject('Bytes that are not UTF-8 text cannot be wrapped.');
  });
}

function splitting(options: NonNullable<Step['splitRecords']>, path: Path, site: Site): Operator {
  const { rules = ['azure_records'], ...limits } = Array.isArray(options) ? { rules: options } : options;
  const known = [...Object.keys(BUILT_IN), ...site.names.ruleSets];
  for (const [index, name] of rules.entries()) {
    if (known.includes(name)) continue;
    const at = [...path, ...(Array.isArray(options) ? [] : ['rules']), index];
    site.findings.add(at, `there is no rule set ${name}. ${choices(name, known)}`);
  }
  const choose = (own: NamedRules): RuleSets =>
    rules.flatMap((name): RuleSets => (isBuiltIn(name) ? [name] : own[name] ? [{ name, rules: own[name] }] : []));
  return splitRecords(site.reloads.pipe(startWith(site.config.ruleSets ?? {}), map(choose)), limits);
}

function named(name: string, path: Path, site: Site, within: readonly string[]): Operator | undefined {
  if (within.includes(name)) {
    return site.findings.add(path, `the steps go round in a circle: ${[...within, name].join(', ')}.`);
  }
  if (site.names.steps.includes(name)) {
    return buildSteps(site.config.steps?.[name], ['steps', name], site, [...within, name]);
  }
  const builtIn = site.exports.has(name) ? undefined : WITHOUT_OPTIONS.get(name);
  return builtIn ? builtIn() : exported(name, path, site);
}

/** An export is an operator or, where the step has `with`, a function that makes one of those options. */
function exported(name: string, path: Path, site: Site, given?: { readonly options: unknown }): Operator | undefined {
  const found = site.exports.get(name);
  if (!found && site.findings.hasProblemWithin(['modules'])) return undefined;
  if (!found) return site.findings.add(path, unknownStep(name, site));
  try {
    const operator = given && typeof found === 'function' ? found(given.options) : found;
    if (typeof operator === 'function' && isObservable(operator(EMPTY)))
      return pipe(labelled(name, operator as Operator), catchError(blamingCopy));
    throw new Error('it gives no Observable');
  } catch (error) {
    const cure = `Export mapValue(…), filterValue(…) or the like, or a function that makes one of the step's "with".`;
    return site.findings.add(path, `${name} is not an operator (${messageOf(error)}). ${cure}`);
  }
}

/** The operators of another copy of the library do not know this one's records. */
function blamingCopy(cause: unknown): never {
  if (cause instanceof RxhubError || !hasCode(cause, 'not-a-delivery')) throw cause;
  const problem = 'A module of steps imports another copy of rxhub than the one that is running.';
  const cure = 'Run the copy that is installed beside it: npx rxhub run.';
  throw new RxhubError('invalid-config', problem, { cure, cause });
}

function unknownStep(name: string, { names, exports }: Site): string {
  if (ACTIONS.includes(name)) return `${name} needs a value: write "${name}: …".`;
  const known = [...names.steps, ...exports.keys(), ...WITHOUT_OPTIONS.keys()];
  return `there is no step ${name}. Define it under steps, or export it from one of the modules. ${choices(name, known)}`;
}
