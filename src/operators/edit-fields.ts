// The steps that set and rename fields. Those that take something out of a record are in redact-fields.ts.
import { z } from 'zod';
import { Draft, spliceable } from '../records/edits/draft.js';
import { compileEditPath, whyNotEditPath, whyNotMove } from '../records/path.js';
import { edited, type Payload } from '../records/payload.js';
import { messageOf } from '../support/errors.js';
import { parseOptions } from '../support/options.js';
import { payloadStep, type RecordOperator } from './step.js';

/** From a field's path to its value, or to its new path. */
export type ByPath<V> = Readonly<Record<string, V>>;

/** A map that is not empty, whose keys are paths. */
function byPath<V>(value: z.ZodType<V, V>, whyNot: (value: V, path: string, all: ByPath<V>) => string | undefined) {
  return z.record(z.string(), value).superRefine((all, context) => {
    if (Object.keys(all).length === 0) context.addIssue({ code: 'custom', message: 'is empty' });
    for (const [path, given] of Object.entries(all)) {
      const message = whyNotEditPath(path) ?? whyNot(given, path, all);
      if (message) context.addIssue({ code: 'custom', path: [path], message });
    }
  });
}

export const setSchema: z.ZodType<ByPath<unknown>> = byPath(z.unknown(), (value) => {
  try {
    spliceable(value);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
});

export const renameSchema: z.ZodType<ByPath<string>> = byPath(z.string(), (to, from, all) => {
  const problem = whyNotEditPath(to) ?? whyNotMove(compileEditPath(from), compileEditPath(to));
  if (problem) return `the new path ${problem}`;
  const order = Object.keys(all);
  const isOverwritten = order.indexOf(to) > order.indexOf(from);
  return isOverwritten ? `would overwrite ${to} before that is renamed. Rename ${to} first.` : undefined;
});

/**
 * Sets fields to fixed values, in order, as `Payload.set` does. A record that is not a JSON object or array is
 * rejected, and so is one that has text or a number where a path needs a parent.
 *
 * @example setFields({ '$.env': 'prod', '$.targets[*].seen': true })
 */
export function setFields(values: ByPath<unknown>): RecordOperator<unknown, Payload> {
  const fields = Object.entries(parseOptions('setFields', setSchema, values)).map(([path, value]) => ({
    path: compileEditPath(path),
    value: spliceable(value),
  }));
  return editing('setFields', (draft) => {
    for (const { path, value } of fields) draft.set(path, value);
  });
}

/**
 * Moves fields, in order, as `Payload.rename` does. A value at the new path is overwritten.
 *
 * @example renameFields({ '$.callerIpAddress': '$.source.ip' })
 */
export function renameFields(paths: ByPath<string>): RecordOperator<unknown, Payload> {
  const moves = Object.entries(parseOptions('renameFields', renameSchema, paths)).map(([from, to]) => ({
    from: compileEditPath(from),
    to: compileEditPath(to),
  }));
  return editing('renameFields', (draft) => {
    for (const move of moves) draft.rename(move);
  });
}

function editing(name: string, edit: (draft: Draft) => void): RecordOperator<unknown, Payload> {
  return payloadStep(name, (record) => {
    const draft = Draft.of(record.value);
    edit(draft);
    return record.replace(edited(record.value, draft));
  });
}
