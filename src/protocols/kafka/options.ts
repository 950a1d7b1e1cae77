import { z } from 'zod';
import type { Shape } from '../../support/options.js';

/** The options of `fromEventHubs` that only `protocol: 'kafka'` has. */
export interface KafkaSourceOptions {
  /** How long the group waits for a silent member before it deals out its partitions. 6,000 to 300,000; default 30,000. */
  readonly sessionTimeoutMs?: number | undefined;
  /** How often a member reports in, and so how soon it hears of a rebalance. Default 3,000; cut to a third of the session. */
  readonly heartbeatIntervalMs?: number | undefined;
}

export const kafkaSourceShape: { readonly [Name in keyof KafkaSourceOptions]-?: z.ZodOptional<z.ZodInt> } = {
  sessionTimeoutMs: z.int().min(6_000).max(300_000).optional(),
  heartbeatIntervalMs: z.int().min(50).max(100_000).optional(),
};

export type GroupTiming = { readonly [Name in keyof KafkaSourceOptions]-?: number };

export function groupTiming(options: KafkaSourceOptions): GroupTiming {
  const { sessionTimeoutMs = 30_000, heartbeatIntervalMs = 3_000 } = options;
  return { sessionTimeoutMs, heartbeatIntervalMs: Math.min(heartbeatIntervalMs, sessionTimeoutMs / 3) };
}

/** The options of `toEventHubs` that only `protocol: 'kafka'` has. */
export interface KafkaSinkOptions {
  /**
   * Which rule sends a key to a partition. `'event-hubs'`, the default, agrees with AMQP senders. `'murmur2'` agrees
   * with Kafka's own producers.
   */
  readonly partitioner?: 'event-hubs' | 'murmur2' | undefined;
  /** Compresses each request, unseen by readers. Default `'none'`. Event Hubs takes gzip on the Premium and Dedicated tiers only. */
  readonly batchCompression?: 'none' | 'gzip' | undefined;
}

export const kafkaSinkShape: Shape<KafkaSinkOptions> = {
  partitioner: z.enum(['event-hubs', 'murmur2']).optional(),
  batchCompression: z.enum(['none', 'gzip']).optional(),
};

const SEED = 0x9747b28c;
const MULTIPLIER = 0x5bd1e995;

/** The index of the partition to which Kafka's own producers send a key. */
export function kafkaPartitionOfKey(key: string, partitionCount: number): number {
  return (murmur2(Buffer.from(key)) & 0x7fffffff) % partitionCount;
}

function murmur2(bytes: Buffer): number {
  const tailBytes = bytes.length % 4;
  const tailAt = bytes.length - tailBytes;
  let hash = SEED ^ bytes.length;
  for (let at = 0; at < tailAt; at += 4) {
    const word = Math.imul(bytes.readInt32LE(at), MULTIPLIER);
    hash = Math.imul(hash, MULTIPLIER) ^ Math.imul(word ^ (word >>> 24), MULTIPLIER);
  }
  if (tailBytes > 0) hash = Math.imul(hash ^ bytes.readUIntLE(tailAt, tailBytes), MULTIPLIER);
  hash = Math.imul(hash ^ (hash >>> 13), MULTIPLIER);
  return hash ^ (hash >>> 15);
}
