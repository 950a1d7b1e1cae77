// The sinks that a config may hold, for records and for dead letters.
import { z } from 'zod';
import { dispatchShape } from '../engine/sending/lanes.js';
import { batchWindowSchema } from '../operators/batch-window.js';
import { conditionSchema } from '../records/conditions/schema.js';
import { encodingShape } from '../records/encodings/options.js';
import { toBlobsSchema } from '../sinks/blobs/options.js';
import { toElasticsearchSchema } from '../sinks/elasticsearch/to-elasticsearch.js';
import { toEventHubsSchema } from '../sinks/event-hubs/options.js';
import { toHttpSchema } from '../sinks/http/to-http.js';
import { toSplunkSchema } from '../sinks/http/to-splunk.js';
import { spoolSchema } from '../sinks/spool/options.js';
import { toLogAnalyticsSchema } from '../sinks/to-log-analytics.js';
import { name, recordPath, stepsSchema } from './step-schema.js';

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
const blobs = toBlobsSchema.omit({ credential: true, logger: true }).extend({ type: z.literal('blobs') });
const http = toHttpSchema.omit({ logger: true }).extend({ type: z.literal('http') });
const splunk = toSplunkSchema.omit({ logger: true }).extend({ type: z.literal('splunk') });
const elasticsearch = toElasticsearchSchema.omit({ logger: true }).extend({ type: z.literal('elasticsearch') });
const logAnalytics = toLogAnalyticsSchema
  .omit({ credential: true, logger: true })
  .extend({ type: z.literal('logAnalytics') });
const own = z.strictObject({ type: z.literal('module'), use: name, with: z.unknown().optional() });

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

export const sinkSchema = z.discriminatedUnion('type', [
  eventHubs.extend({ ...commonSinkShape, fromRecord: fromRecord.optional() }),
  file.extend(commonSinkShape),
  stdout.extend(commonSinkShape),
  blobs.extend(commonSinkShape),
  http.extend(commonSinkShape),
  splunk.extend(commonSinkShape),
  elasticsearch.extend(commonSinkShape),
  logAnalytics.extend(commonSinkShape),
  own.extend(commonSinkShape),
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
