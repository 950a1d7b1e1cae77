import { z } from 'zod';
import { sourceShape } from '../../engine/source-options.js';
import { eventHubsSourceSchema } from '../../sources/event-hubs-options.js';
import { fileSourceSchema } from '../../sources/files/read-inputs.js';
import { blobCheckpointsSchema } from '../../stores/blob.js';
import { deadLetterSchema } from './sinks.js';
import { name, stepsSchema } from './steps.js';

/** What only code can give. */
const CODE_ONLY = { drainOn: true, logger: true } as const;

const common = {
  description: z.string().optional(),
  deadLetter: deadLetterSchema.optional(),
  steps: stepsSchema.optional(),
  to: z.array(name).min(1).optional(),
};

const startPosition = z.union([
  z.enum(['earliest', 'latest']),
  z.strictObject({ sequenceNumber: z.int().min(0) }),
  z.iso.datetime({
    offset: true,
    error: 'expected earliest, latest, or a time with its zone such as 2025-06-03T09:15:00Z',
  }),
]);

const checkpoints = z.discriminatedUnion('type', [
  blobCheckpointsSchema.omit({ credential: true }).extend({ type: z.literal('blob') }),
  z.strictObject({ type: z.literal('file'), path: name }),
  z.strictObject({ type: z.literal('memory') }),
]);

export const sourceSchema = z.discriminatedUnion('type', [
  eventHubsSourceSchema.omit({ ...CODE_ONLY, credential: true }).extend({
    type: z.literal('eventHubs'),
    startPosition: startPosition.optional(),
    checkpoints: checkpoints.optional(),
    ...common,
  }),
  fileSourceSchema
    .omit(CODE_ONLY)
    .extend({ type: z.literal('file'), path: z.union([name, z.array(name).min(1)]), ...common }),
  fileSourceSchema.omit(CODE_ONLY).extend({ type: z.literal('stdin'), ...common }),
  z
    .strictObject(sourceShape)
    .omit(CODE_ONLY)
    .extend({ type: z.literal('values'), values: z.array(z.unknown()), ...common }),
]);

export type SourceConfig = z.output<typeof sourceSchema>;
export type HubSourceConfig = Extract<SourceConfig, { type: 'eventHubs' }>;
