import { z } from 'zod';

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

export function groupTiming({
  sessionTimeoutMs = 30_000,
  heartbeatIntervalMs = 3_000,
}: KafkaSourceOptions): GroupTiming {
  return { sessionTimeoutMs, heartbeatIntervalMs: Math.min(heartbeatIntervalMs, sessionTimeoutMs / 3) };
}
