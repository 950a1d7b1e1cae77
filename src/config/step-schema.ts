// The steps that a config may hold.
import { z } from 'zod';
import { addOriginSchema } from '../operators/add-origin.js';
import { decodeSchema } from '../operators/decode.js';
import { renameSchema, setSchema } from '../operators/edit-fields.js';
import { lookupSchema } from '../operators/lookup.js';
import { normalizeShape } from '../operators/normalize.js';
import { hashSchema, maskSchema, pathsSchema } from '../operators/redact-fields.js';
import { sampleSchema } from '../operators/sample-value.js';
import { spanMs, stepName } from '../operators/stateful/stateful-step.js';
import { conditionSchema } from '../records/conditions/schema.js';
import { parsePath, whyNotPath } from '../records/path.js';
import { splitLimitsSchema } from '../records/split/rules.js';
import { aggregatesSchema } from './aggregates.js';

export const name: z.ZodString = z.string().min(1, 'is empty');
export const recordPath: z.ZodString = z.string().refine(parsePath, { error: ({ input }) => whyNotPath(input) });

const ruleSetNames = z.array(name);

const window = z.strictObject({
  name: stepName,
  sizeMs: spanMs.optional(),
  hopMs: spanMs.optional(),
  gapMs: spanMs.or(z.literal(0)).optional(),
  time: recordPath.optional(),
  maxLatenessMs: spanMs.or(z.literal(0)).optional(),
  aggregates: aggregatesSchema.optional(),
});

const actions = {
  splitRecords: z.union([ruleSetNames, splitLimitsSchema.extend({ rules: ruleSetNames.optional() })]),
  decode: decodeSchema,
  decodeField: recordPath,
  keep: conditionSchema,
  drop: conditionSchema,
  set: setSchema,
  remove: pathsSchema,
  select: pathsSchema,
  rename: renameSchema,
  mask: maskSchema,
  hash: hashSchema,
  sample: sampleSchema,
  lookup: lookupSchema,
  groupByKey: recordPath,
  distinct: z.strictObject({ name: stepName, by: recordPath, ttlMs: spanMs }),
  window,
  addOrigin: addOriginSchema,
  normalize: z.strictObject(normalizeShape),
  envelope: z.enum(['json', 'splunk']),
  wrap: name,
  use: name,
};

export const ACTIONS: readonly string[] = Object.keys(actions);

const stepSchema = z
  .strictObject({ ...actions, with: z.unknown() })
  .partial()
  .refine((step) => ACTIONS.filter((action) => action in step).length === 1, {
    error: `expected one of ${ACTIONS.join(', ')}. Begin each step with a dash of its own.`,
    when: ({ issues }) => issues.length === 0,
  })
  .refine((step) => !('with' in step) || 'use' in step, { path: ['with'], error: 'goes only beside use' });

/** A bare name is a list under `steps`, a module's export, or a built-in step that needs no options. */
export const stepsSchema = z.array(z.union([name, stepSchema]));

export type Steps = z.output<typeof stepsSchema>;
export type Step = z.output<typeof stepSchema>;
