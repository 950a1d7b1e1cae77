// What a config may hold, in the library's terms. A file writes `timeoutMs: 30000` as `timeout: 30s`, and may write
// any `…Bytes` as `128MB`.
import { z } from 'zod';
import { sourceShape } from '../engine/options.js';
import { dispatchShape } from '../engine/sending/lanes.js';
import { addOriginSchema } from '../operators/add-origin.js';
import { batchWindowSchema } from '../operators/batch-window.js';
import { decodeSchema } from '../operators/decode.js';
import { normalizeShape } from '../operators/normalize.js';
import { spanMs, stepName } from '../operators/stateful/stateful-step.js';
import { conditionSchema, fieldTestSchema } from '../records/conditions/schema.js';
import { encodingShape } from '../records/encodings/options.js';
import { PATH_SYNTAX, parsePath } from '../records/path.js';
import { splitLimitsSchema, splitRuleSchema } from '../records/split/rules.js';
import { toEventHubsSchema } from '../sinks/event-hubs/options.js';
import { spoolSchema } from '../sinks/spool/options.js';
import { eventHubsSourceSchema } from '../sources/event-hubs-options.js';
import { fileSourceSchema } from '../sources/files/read-inputs.js';
import { blobCheckpointsSchema } from '../stores/blob.js';
import { positiveInteger } from '../support/options.js';
import { aggregatesSchema } from './aggregates.js';

const name: z.ZodString = z.string().min(1, 'is empty');
const recordPath: z.ZodString = z.string().refine(parsePath, `is not a path. ${PATH_SYNTAX}`);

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

/** The library also takes functions and bytes for some of these. A file holds only text and numbers. */
const eventHubs = toEventHubsSchema.omit({ credential: true, logger: true }).extend({
  type: z.literal('eventHubs'),
  partitionId: z.int().min(0).optional(),
  contentType: z.string().optional(),
  messageId: z.string().optional(),
  correlationId: z.string().optional(),
  properties: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
});
const file = z.strictObject({ type: z.literal('file'), path: name, ...encodingShape });
const stdout = z.strictObject({ type: z.literal('stdout'), ...encodingShape });

const fromRecord = z.strictObject({
  body: z.union([recordPath, z.array(recordPath).min(1)]).optional(),
  contentType: recordPath.optional(),
  messageId: recordPath.optional(),
  correlationId: recordPath.optional(),
  properties: recordPath.optional(),
});

export const commonSinkShape = {
  description: z.string().optional(),
  when: conditionSchema.optional(),
  steps: stepsSchema.optional(),
  batchWindow: batchWindowSchema.optional(),
  ...dispatchShape,
  propagate: z.boolean().optional(),
  storeAndForward: spoolSchema.omit({ deadLetter: true, logger: true }).partial({ path: true }).optional(),
  intervalMs: z.int().min(1).optional(),
  cron: name.optional(),
  timeZone: name.optional(),
  dryRun: z.boolean().optional(),
  outputs: z.record(z.string(), z.enum(['count', 'rejected', 'requests', 'bytes'])).optional(),
};

const sinkSchema = z.discriminatedUnion('type', [
  eventHubs.extend({ ...commonSinkShape, fromRecord: fromRecord.optional() }),
  file.extend(commonSinkShape),
  stdout.extend(commonSinkShape),
]);

export const deadLetterSchema = z.discriminatedUnion('type', [
  eventHubs.omit({ inherit: true }),
  file.pick({ type: true, path: true }),
  stdout.pick({ type: true }),
  z.strictObject({ type: z.literal('none') }),
]);

export type SinkConfig = z.output<typeof sinkSchema>;
export type DeadLetterConfig = z.output<typeof deadLetterSchema>;
export type FromRecord = z.output<typeof fromRecord>;

/** What only code can give. */
const CODE_ONLY = { drainOn: true, logger: true } as const;

export const commonSourceShape = {
  description: z.string().optional(),
  deadLetter: deadLetterSchema.optional(),
  steps: stepsSchema.optional(),
  to: z.array(name).min(1).optional(),
};

const STARTS = 'expected earliest, latest, or a time with its zone such as 2025-06-03T09:15:00Z';
const startPosition = z.union([
  z.enum(['earliest', 'latest']),
  z.strictObject({ sequenceNumber: z.int().min(0) }),
  z.iso.datetime({ offset: true, error: STARTS }),
]);

const store = z.discriminatedUnion('type', [
  blobCheckpointsSchema.omit({ credential: true }).extend({ type: z.literal('blob') }),
  z.strictObject({ type: z.literal('file'), path: name }),
  z.strictObject({ type: z.literal('memory') }),
]);

const hubSource = eventHubsSourceSchema.omit({ ...CODE_ONLY, credential: true }).extend({
  type: z.literal('eventHubs'),
  startPosition: startPosition.optional(),
  checkpoints: store.optional(),
  stateStore: store.optional(),
  ...commonSourceShape,
});
const anySource = z.strictObject(sourceShape).omit(CODE_ONLY);
const byteSource = fileSourceSchema.omit(CODE_ONLY);

const sourceSchema = z.discriminatedUnion('type', [
  hubSource,
  byteSource.extend({ type: z.literal('file'), path: z.union([name, z.array(name).min(1)]), ...commonSourceShape }),
  byteSource.extend({ type: z.literal('stdin'), ...commonSourceShape }),
  anySource.extend({ type: z.literal('values'), values: z.array(z.unknown()), ...commonSourceShape }),
]);

export type SourceConfig = z.output<typeof sourceSchema>;
export type StoreConfig = z.output<typeof store>;
export type HubSourceConfig = Extract<SourceConfig, { type: 'eventHubs' }>;

export const CONFIG_VERSION = 1;
export const MAX_WORKERS = 256;

function named<T extends z.ZodType>(entry: T): z.ZodRecord<z.ZodString, T> {
  return z.record(z.string(), entry);
}

const secretStore = z.discriminatedUnion('type', [
  z.strictObject({ type: z.literal('folder'), path: name }),
  z.strictObject({ type: z.literal('module'), use: name }),
]);

export const configSchema = z.strictObject({
  version: z.literal(CONFIG_VERSION, `expected version: ${CONFIG_VERSION}, the only one that this release reads`),
  description: z.string().optional(),
  modules: z.array(name).optional(),
  secrets: named(secretStore).optional(),
  stateFolder: name.optional(),
  workers: positiveInteger.max(MAX_WORKERS).optional(),
  capWorkers: z.boolean().optional(),
  logLevel: z.enum(['debug', 'info', 'warn', 'error']).optional(),
  tags: named(z.string()).optional(),
  ruleSets: named(z.array(splitRuleSchema).min(1)).optional(),
  steps: named(stepsSchema).optional(),
  sources: named(sourceSchema).refine((all) => Object.keys(all).length > 0, 'expected at least one source'),
  sinks: named(sinkSchema).refine((all) => Object.keys(all).length > 0, 'expected at least one sink'),
});

export type Config = z.output<typeof configSchema>;

/** Keys of ours that another product's file may carry as well. */
export const SHARED_KEYS: readonly (keyof Config)[] = ['modules', 'secrets', 'stateFolder', 'ruleSets', 'steps'];

/** The part of JSON Schema that zod makes of ours. */
export interface Form {
  readonly $schema?: string;
  readonly $ref?: string;
  readonly definitions?: Readonly<Record<string, Form>>;
  readonly type?: string | readonly string[];
  readonly const?: unknown;
  readonly enum?: readonly unknown[];
  readonly properties?: Readonly<Record<string, Form>>;
  readonly additionalProperties?: Form | false;
  readonly required?: readonly string[];
  readonly items?: Form;
  readonly anyOf?: readonly Form[];
  readonly oneOf?: readonly Form[];
  readonly pattern?: string;
  readonly format?: string;
}

/** These contain themselves, so a form has them once, among its `definitions`. */
const RECURSIVE = z
  .registry<{ id: string }>()
  .add(conditionSchema, { id: 'condition' })
  .add(fieldTestSchema, { id: 'fieldTest' });

/** The config in the library's terms, as data that can be walked. */
export const CONFIG_FORM: Form = formOf(configSchema);

export function formOf(schema: z.ZodType): Form {
  const options = { io: 'input', unrepresentable: 'any', target: 'draft-7', metadata: RECURSIVE } as const;
  return z.toJSONSchema(schema, { ...options, override: ({ jsonSchema }) => unwrapReference(jsonSchema) }) as Form;
}

/** zod puts an `allOf` around a reference, for the sake of settings beside it. Ours have none. */
function unwrapReference(form: z.core.JSONSchema.BaseSchema): void {
  const $ref = form.allOf?.[0]?.$ref;
  if ($ref === undefined) return;
  form.$ref = $ref;
  delete form.allOf;
}

/** The form itself, unless it only refers to another. */
export function resolved(form: Form): Form {
  return (form.$ref && CONFIG_FORM.definitions?.[form.$ref.replace('#/definitions/', '')]) || form;
}

export function unitOf(setting: string): 'duration' | 'size' | undefined {
  if (setting.endsWith('Ms')) return 'duration';
  return setting.endsWith('Bytes') ? 'size' : undefined;
}

/** The library takes `Infinity` for "no limit", which JSON cannot say. */
export function isWritable(form: Form): boolean {
  return form.type !== 'number' || !('const' in form);
}
