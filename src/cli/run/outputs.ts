import type { SinkReceipt } from '../../config/assembly/pipelines.js';
import type { Config } from '../../config/schema/config.js';
import type { Logger } from '../../core/logger.js';

const MEASURES = ['count', 'rejected', 'requests', 'bytes'] as const;

type Sums = Record<(typeof MEASURES)[number], number>;

/** The sums of each sink's receipts. */
export type Totals = Map<string, Sums>;

export function addReceipt(totals: Totals, receipt: Pick<SinkReceipt, 'sink' | keyof Sums>): void {
  const sums = totals.get(receipt.sink) ?? { count: 0, rejected: 0, requests: 0, bytes: 0 };
  for (const measure of MEASURES) sums[measure] += receipt[measure];
  totals.set(receipt.sink, sums);
}

/** A line of JSON for each sink that has `outputs`. */
export function printOutputs({ sinks }: Config, totals: Totals): void {
  for (const [sink, { outputs }] of Object.entries(sinks)) {
    if (!outputs) continue;
    const members = Object.entries(outputs).map(([name, measure]) => [name, totals.get(sink)?.[measure] ?? 0]);
    console.log(JSON.stringify(Object.fromEntries(members)));
  }
}

/** At the highest level, so that no log level hides it. */
export function announceDryRun(logger: Logger, totals?: Totals): void {
  const counts = [...(totals ?? [])].map(([sink, { count }]) => ` Records for ${sink}: ${count}.`).join('');
  const message = totals
    ? `nothing was sent, and no checkpoint moved.${counts}`
    : 'nothing will be sent, and no checkpoint will move.';
  logger.error({ type: 'dryRun' }, `DRY RUN: ${message}`);
}
