// Turns a config as it was typed into the library's terms, led by the schema. What has one reading is forgiven:
// `LATEST`, a quoted number, one value for a list. What it cannot read is reported and left out.

import { outline } from '../records/outline.js';
import { canonicalNumber, isInteger } from '../records/parse.js';
import { Payload } from '../records/payload.js';
import { nearestName } from '../support/options.js';
import { parseDuration, parseSize } from '../support/units.js';
import type { Path } from './dialect.js';
import { choices, didYouMean, type Findings, withoutUnits } from './findings.js';
import { CONFIG_FORM, type Form, isWritable, resolved, unitOf } from './schema.js';
import { isRecord, isSecretSetting, isSetValue, mapScalars, plainWord, spellingOf, TRUTH_WORDS } from './values.js';

const TRUTH: ReadonlyMap<string, boolean> = new Map(Object.entries(TRUTH_WORDS));

const KINDS: Readonly<Record<string, string>> = {
  object: 'settings, as name: value',
  array: 'a list',
  string: 'text',
  integer: 'a whole number',
  number: 'a number',
  boolean: 'true or false',
};

class Unreadable {
  constructor(
    readonly message: string,
    readonly under: Path = [],
  ) {}
}

export function tidy(value: unknown, form: Form, path: Path, findings: Findings): unknown {
  return reported(read(value, resolved(form), path, findings), path, findings);
}

function reported(result: unknown, path: Path, findings: Findings): unknown {
  return result instanceof Unreadable ? findings.add([...path, ...result.under], result.message) : result;
}

function read(value: unknown, form: Form, path: Path, findings: Findings): unknown {
  if (value === null && form.type !== undefined && !form.type.includes('null') && form.type !== 'object') {
    // An empty key must not pass for "use another sign-in".
    const isEntry = typeof path.at(-1) === 'number' || path.at(-2) === 'rename';
    return isSecretSetting(path) || isEntry ? new Unreadable('is empty.') : undefined;
  }
  const branches = form.oneOf ?? form.anyOf?.filter(isWritable);
  if (branches) {
    const branch = form.oneOf ? branchByType(value, branches) : branchByKind(value, branches);
    return branch instanceof Unreadable ? branch : read(value, branch, path, findings);
  }
  if (form === CONFIG_FORM.definitions?.condition)
    return readObject(conditionAsTyped(value ?? {}, path, findings), form, path, findings);
  if (form.type === 'object') return readObject(value ?? {}, form, path, findings);
  if (form.type === 'array') {
    // As a list of one, all of its parts would have to hold.
    if (path.at(-1) === 'any' && isRecord(value))
      return new Unreadable('expected a list. Begin each choice with a dash.');
    return [value].flat().map((item, index) => tidy(item, form.items ?? {}, [...path, index], findings));
  }
  if (form.type === 'string') return readScalar(asTyped(value, path, findings), form);
  if (typeof form.type === 'string') return readScalar(value, form);
  return mapScalars(value, path, (scalar, at) => reported(readExactly(scalar, at, form, findings), at, findings));
}

function readObject(value: unknown, form: Form, path: Path, findings: Findings): unknown {
  if (!isRecord(value))
    return new Unreadable(`expected ${KINDS.object}${Array.isArray(value) ? ', with no dashes' : ''}.`);
  const settings = new Map(Object.entries(form.properties ?? {}).map((entry) => [withoutUnits(entry[0]), entry]));
  const members = Object.entries(value).flatMap(([key, item]) => {
    if (item === undefined) return [];
    const at = [...path, key];
    if (form.additionalProperties) return [[key, tidy(item, form.additionalProperties, at, findings)]];
    const [name, member] = settings.get(key) ?? [];
    if (name && member) {
      const unit = unitOf(name);
      return [[name, unit ? reported(readAmount(item, unit), at, findings) : tidy(item, member, at, findings)]];
    }
    const allowed = [...settings.keys()];
    findings.add(at, `is not a setting here. ${choices(key, allowed)}`);
    const meant = nearestName(key, allowed);
    if (meant !== undefined && !(meant in value)) findings.excuse([...path, meant]);
    return [];
  });
  return Object.fromEntries(members.filter(([, item]) => item !== undefined));
}

function readAmount(value: unknown, unit: 'duration' | 'size'): unknown {
  if (value === null) return undefined;
  const text = typeof value === 'object' ? '' : String(value);
  return unit === 'size'
    ? (parseSize(text) ?? new Unreadable('expected a size such as 4096, 64KB or 128MB.'))
    : (parseDuration(text) ?? new Unreadable('expected a duration with its unit, such as 250ms, 30s, 5m or 1h.'));
}

function readScalar(value: unknown, form: Form): unknown {
  const type = String(form.type);
  const expected = new Unreadable(`expected ${KINDS[type]}.`);
  // YAML reads `{hub}` as a map of one name with no value.
  if (type === 'string' && isRecord(value) && Object.values(value).includes(null))
    return new Unreadable(`${expected.message} Put a template that begins with a brace in quotes.`);
  if (typeof value === 'object') return expected;
  const text = String(value);
  const words = wordsOf(form);
  if (words) return wordIn(text, words) ?? new Unreadable(`is not one of the choices. ${choices(text, words)}`);
  if (type === 'string') return form.format === 'date-time' ? text.toUpperCase().replace(' ', 'T') : text;
  if (type === 'boolean') return TRUTH.get(text.trim().toLowerCase()) ?? expected;
  const isNumber = type === 'integer' ? /^\s*[+-]?\d+\s*$/.test(text) : /^\s*[+-]?\d+(\.\d+)?\s*$/.test(text);
  return isNumber ? Number(text) : expected;
}

function branchByType(value: unknown, branches: readonly Form[]): Form | Unreadable {
  const typesOf = (branch: Form): string[] => wordsOf(branch.properties?.type ?? {}) ?? [];
  const types = branches.flatMap(typesOf);
  if (!isRecord(value)) return new Unreadable(`expected ${KINDS.object}, with type: one of ${types.join(', ')}.`);
  if (value.type == null) return new Unreadable(`is missing. Allowed: ${types.join(', ')}.`, ['type']);
  const type = String(value.type);
  const branch = branches.find((candidate) => wordIn(type, typesOf(candidate)));
  return branch ?? new Unreadable(`is not one of the choices. ${choices(type, types)}`, ['type']);
}

function branchByKind(value: unknown, branches: readonly Form[]): Form | Unreadable {
  const ofType = (type: string): Form | undefined => branches.find((branch) => branch.type === type);
  const scalars = branches.filter(({ type }) => type !== 'object' && type !== 'array');
  const expected = new Unreadable(`expected ${branches.map(describe).join(', or ')}.`);
  if (Array.isArray(value)) return ofType('array') ?? expected;
  if (typeof value === 'object') return ofType('object') ?? (value === null ? { type: 'string' } : expected);
  const fits = (branch: Form): boolean =>
    Array.isArray(branch.type) ||
    (!(readScalar(value, branch) instanceof Unreadable) &&
      (branch.format !== 'date-time' || /^\d/.test(String(value))));
  const branch = scalars.find(fits) ?? ofType('array');
  if (branch) return branch;
  const words = branches.flatMap((each) => wordsOf(each) ?? []);
  return new Unreadable(expected.message + didYouMean(String(value), words));
}

function describe(form: Form): string {
  if (form.format === 'date-time') return 'a time with its zone';
  if (form.properties) return `{ ${Object.keys(form.properties).join(', ')} }`;
  return wordsOf(form)?.join(', ') ?? KINDS[String(form.type)] ?? 'a value';
}

function wordsOf(form: Form): string[] | undefined {
  if (form.type !== 'string') return undefined;
  return (form.enum ?? (form.const === undefined ? undefined : [form.const]))?.map(String);
}

function wordIn(text: string, words: readonly string[]): string | undefined {
  return words.find((word) => plainWord(word) === plainWord(text));
}

function conditionAsTyped(condition: unknown, path: Path, findings: Findings): unknown {
  return mapScalars(condition, path, (scalar, at) => {
    // Left out, a part would let the condition hold for more records.
    if (scalar === null)
      findings.add(
        at,
        'is empty. For the text null, use quotes. For a field that is null or missing, write { exists: false }.',
      );
    return asTyped(scalar, at, findings);
  });
}

function asTyped(value: unknown, path: Path, findings: Findings): unknown {
  return typeof value === 'number' || typeof value === 'boolean' ? spellingOf(value, findings.typedAt(path)) : value;
}

/** A number that passes on as a number must be the one that was typed. Where any value will do, so will a `bigint`. */
function readExactly(value: unknown, path: Path, form: Form, findings: Findings): unknown {
  if (typeof value !== 'number') return value;
  const typed = spellingOf(value, findings.typedAt(path)).replace(/^\+/, '');
  if (/^-?0\d/.test(typed))
    return new Unreadable('is a number that would lose its leading zero. Put it in quotes, or leave the zero out.');
  // It goes into records as JSON, so `1.10` keeps its spelling too.
  const json = isSetValue(path) ? new Payload(Buffer.from(typed)) : undefined;
  if (json && outline(json)) return json;
  if (isInteger(typed) && !Number.isSafeInteger(value) && form.type === undefined) return BigInt(typed);
  const isKept = Number.isFinite(value) && canonicalNumber(typed) === canonicalNumber(String(value));
  return isKept ? value : new Unreadable('is a number that would not keep its digits. Put it in quotes.');
}
