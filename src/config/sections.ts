import { z } from 'zod';
import { messageOf } from '../support/errors.js';
import type { Path } from './dialect.js';
import { confinedTo, isTlsMaterial } from './files.js';
import { type Findings, withoutUnits } from './findings.js';
import { CONFIG_FORM, type Config, configSchema } from './schema.js';
import { tidy } from './tidy.js';
import { isRecord, mapScalars } from './values.js';

/**
 * Checks a top-level key of a document. Of a section such as `sources`, the sound entries are kept, so that what else
 * is wrong with them is found in the same go.
 */
export function readSection(key: keyof Config, given: unknown, root: string, findings: Findings): unknown {
  const tidied = given === undefined ? undefined : tidySection(key, given, findings);
  const value = mapScalars(tidied, [key], (scalar, path) => confineTls(scalar, path, root, findings));
  const schema: z.ZodType = configSchema.shape[key];
  const { data: whole, error } = schema.safeParse(value, { error: explain, jitless: true });
  for (const issue of error?.issues ?? []) report(issue, [key], findings);
  const section = schema instanceof z.ZodOptional ? schema.unwrap() : schema;
  if (whole !== undefined || !isRecord(value) || !(section instanceof z.ZodRecord)) return whole;
  const entries = Object.entries(value).map(([name, entry]) => [name, z.safeParse(section.valueType, entry).data]);
  return Object.fromEntries(entries.filter(([, entry]) => entry !== undefined));
}

/** As a member of the whole, since a setting's name says whether it has a unit. */
function tidySection(key: keyof Config, given: unknown, findings: Findings): unknown {
  return Object(tidy({ [key]: given }, CONFIG_FORM, [], findings))[key];
}

function report(issue: z.core.$ZodIssue, parent: Path, findings: Findings): void {
  const path = [...parent, ...issue.path.map((step) => (typeof step === 'number' ? step : String(step)))];
  if (issue.code === 'invalid_union') {
    // The branch that was meant is the one that has more to say than "not my kind".
    const meant = issue.errors.find((issues) => !issues.every(isOtherKind));
    for (const inner of meant ?? []) report(inner, path, findings);
    if (meant) return;
  }
  const last = path.pop() ?? '';
  const at = [...path, typeof last === 'string' ? withoutUnits(last) : last];
  // What was left out of a value may be why the rest of it is refused.
  if (!findings.hasProblemWithin(at)) findings.add(at, issue.message.replace(/(?<![.?])$/, '.'));
}

function isOtherKind(issue: z.core.$ZodIssue): boolean {
  if (issue.path.length > 0) return false;
  if (issue.code === 'invalid_union') return issue.errors.flat().every(isOtherKind);
  return issue.code === 'invalid_type' || issue.code === 'invalid_value';
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return 'is missing';
  if (issue.code !== 'too_small' && issue.code !== 'too_big') return undefined;
  if (issue.code === 'too_small' && issue.origin !== 'number' && issue.minimum === 1) return 'is empty';
  const limit = issue.code === 'too_small' ? `least ${issue.minimum}` : `most ${issue.maximum}`;
  const unit = String(issue.path?.at(-1)).endsWith('Ms') ? 'ms' : issue.origin === 'string' ? ' characters' : '';
  return `expected at ${limit}${unit}`;
}

function confineTls(value: unknown, path: Path, root: string, findings: Findings): unknown {
  if (typeof value !== 'string' || !isTlsMaterial(path) || value === '' || value.includes('-----BEGIN')) return value;
  try {
    return confinedTo(root, value);
  } catch (error) {
    findings.add(path, messageOf(error));
    return value;
  }
}
