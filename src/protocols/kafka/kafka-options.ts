import { z } from 'zod';
import type { KeyRule } from '../publisher.js';
import { kafkaPartitionOfKey } from './wire/murmur2.js';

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

type Shape = { readonly [Name in keyof KafkaSinkOptions]-?: z.ZodOptional<z.ZodType<KafkaSinkOptions[Name] & string>> };

export const kafkaSinkShape: Shape = {
  partitioner: z.enum(['event-hubs', 'murmur2']).optional(),
  batchCompression: z.enum(['none', 'gzip']).optional(),
};

/** Undefined leaves keys to the service's rule. */
export function kafkaKeyRule({ partitioner }: KafkaSinkOptions): KeyRule | undefined {
  return partitioner === 'murmur2' ? kafkaPartitionOfKey : undefined;
}
