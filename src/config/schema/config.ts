// In the library's terms. A file writes `timeoutMs: 30000` as `timeout: 30s`, and may write any `…Bytes` as `128MB`.
import { z } from 'zod';
import { splitRuleSchema } from '../../records/split/rules.js';
import { positiveInteger } from '../../support/options.js';
import { sinkSchema } from './sinks.js';
import { sourceSchema } from './sources.js';
import { name, stepsSchema } from './steps.js';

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
