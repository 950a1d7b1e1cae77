// What a config may hold, in the library's terms. A file writes `timeoutMs: 30000` as `timeout: 30s`, and may write
// any `…Bytes` as `128MB`.
import { z } from 'zod';
import { sourceShape } from '../engine/options.js';
import { conditionSchema, fieldTestSchema } from '../records/conditions/schema.js';
import { splitRuleSchema } from '../records/split/rules.js';
import { eventHubsSourceSchema } from '../sources/event-hubs-options.js';
import { fileSourceSchema } from '../sources/files/read-inputs.js';
import { blobCheckpointsSchema } from '../stores/blob.js';
import { positiveInteger } from '../support/options.js';
import { deadLetterSchema, sinkSchema } from './sink-schema.js';
import { name, stepsSchema } from './step-schema.js';

/** What only code can give. */
const CODE_ONLY = { budget: true, drainOn: true, logger: true } as const;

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

const hubName = eventHubsSourceSchema.shape.eventHub.unwrap();
const hubSource = eventHubsSourceSchema.omit({ ...CODE_ONLY, credential: true }).extend({
  type: z.literal('eventHubs'),
  eventHub: z.union([hubName, z.array(hubName).min(1)]).optional(),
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

/** As in a file, where it may have a list of hubs. */
export type WrittenSource = z.output<typeof sourceSchema>;
export type SourceConfig = HubSourceConfig | Exclude<WrittenSource, { type: 'eventHubs' }>;
export type StoreConfig = z.output<typeof store>;
export type HubSourceConfig = Omit<z.output<typeof hubSource>, 'eventHub'> & { eventHub?: string | undefined };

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
  maxBufferBytes: positiveInteger.optional(),
  workers: positiveInteger.max(MAX_WORKERS).optional(),
  capWorkers: z.boolean().optional(),
  logLevel: z.enum(['debug', 'info', 'warn', 'error']).optional(),
  tags: named(z.string()).optional(),
  ruleSets: named(z.array(splitRuleSchema).min(1)).optional(),
  steps: named(stepsSchema).optional(),
  sources: named(sourceSchema).refine((all) => Object.keys(all).length > 0, 'expected at least one source'),
  sinks: named(sinkSchema).refine((all) => Object.keys(all).length > 0, 'expected at least one sink'),
});

export type WrittenConfig = z.output<typeof configSchema>;
export type Config = Omit<WrittenConfig, 'sources'> & { sources: Record<string, SourceConfig> };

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
