import type { SinkReceipt } from '../../config/assembly/sinks.js';
import type { Config } from '../../config/schema.js';
import type { Counts } from '../../engine/status.js';
import type { QueueReport } from '../../sinks/spool/spool.js';
import { RxhubError } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';
import { counted, withCommas } from '../../support/units.js';
import { byteSize } from '../support/format.js';

const MEASURES = ['count', 'rejected', 'requests', 'bytes', 'recordBytes'] as const;
const OUTCOMES = ['read', 'delivered', 'dropped', 'rejected', 'abandoned'] as const;
const VOLUMES = ['bytesIn', 'bytesOut', 'wireBytesOut'] as const;

type Sums = Record<(typeof MEASURES)[number], number>;

/** What a run came to. Plain data, since it crosses threads. */
export interface Totals {
  /** Events that were read, and what became of the records. One that went to a disk queue counts when it leaves. */
  readonly records: Record<(typeof OUTCOMES)[number], number>;
  readonly bytes: Record<(typeof VOLUMES)[number], number>;
  /** The sums of each sink's receipts. */
  readonly sinks: Map<string, Sums>;
  /** The records that are left in each disk queue. */
  readonly queued: Map<string, number>;
}

export function noTotals(): Totals {
  const records = { read: 0, delivered: 0, dropped: 0, rejected: 0, abandoned: 0 };
  return { records, bytes: { bytesIn: 0, bytesOut: 0, wireBytesOut: 0 }, sinks: new Map(), queued: new Map() };
}

export function addReceipt({ sinks }: Totals, receipt: Pick<SinkReceipt, 'sink' | keyof Sums>): void {
  const sums = sinks.get(receipt.sink) ?? { count: 0, rejected: 0, requests: 0, bytes: 0, recordBytes: 0 };
  for (const measure of MEASURES) sums[measure] += receipt[measure];
  sinks.set(receipt.sink, sums);
}

export function addCounts({ records, bytes }: Totals, counts: Counts, addedBefore: Counts | undefined): void {
  for (const volume of VOLUMES) bytes[volume] += counts[volume] - (addedBefore?.[volume] ?? 0);
  for (const outcome of OUTCOMES) {
    const name = outcome === 'read' ? 'events' : outcome;
    records[outcome] += counts[name] - (addedBefore?.[name] ?? 0);
  }
}

export function addQueue({ records, queued }: Totals, report: QueueReport): void {
  queued.set(report.path, report.left);
  if (report.holdsDeadLetters) return;
  records.delivered += report.delivered - report.stored;
  records.rejected += report.rejected;
}

export function addTotals(totals: Totals, { records, bytes, sinks, queued }: Totals): void {
  for (const volume of VOLUMES) totals.bytes[volume] += bytes[volume];
  for (const outcome of OUTCOMES) totals.records[outcome] += records[outcome];
  for (const [sink, sums] of sinks) addReceipt(totals, { sink, ...sums });
  for (const [path, left] of queued) totals.queued.set(path, left);
}

/** The fields and the message of a run's last log line. */
export function summaryOf(totals: Totals): [object, string] {
  // A record that `routeTo` put in two queues was delivered only once.
  const records = { ...totals.records, delivered: Math.max(0, totals.records.delivered) };
  const queued = [...totals.queued.values()].reduce((sum, left) => sum + left, 0);
  const { read, abandoned, ...settled } = records;
  const outcomes = Object.entries({ ...settled, 'still queued': queued, ...(abandoned > 0 && { abandoned }) });
  const fates = outcomes.map(([outcome, count]) => `${outcome} ${withCommas(count)}`).join(', ');
  const fields = { type: 'totals', ...records, queued, ...totals.bytes, sinks: Object.fromEntries(totals.sinks) };
  return [fields, `Read ${counted(read, 'event')}. Records ${fates}.${describeBytes(totals)}`];
}

/** A sentence to append, with its space. */
function describeBytes({ bytes: { bytesIn, bytesOut, wireBytesOut } }: Totals): string {
  if (bytesIn + bytesOut === 0) return '';
  const wire = wireBytesOut === bytesOut ? '' : ` (${byteSize(wireBytesOut)} on the wire)`;
  return ` In ${byteSize(bytesIn)}, out ${byteSize(bytesOut)}${wire}.`;
}

/** For a run that was meant to finish its work. */
export function requireNothingQueued({ queued }: Totals): void {
  const waiting = [...queued].flatMap(([path, left]) => (left > 0 ? `${counted(left, 'record')} in ${path}` : []));
  if (waiting.length === 0) return;
  const cure = 'They are forwarded by the next run that finds their sink working.';
  throw new RxhubError('records-queued', `Not all was delivered. Still queued: ${waiting.join(', ')}.`, { cure });
}

/** A line of JSON for each sink that has `outputs`. */
export function printOutputs(config: Config, { sinks }: Totals): void {
  for (const [sink, { outputs }] of Object.entries(config.sinks)) {
    if (!outputs) continue;
    const members = Object.entries(outputs).map(([name, measure]) => [name, sinks.get(sink)?.[measure] ?? 0]);
    console.log(JSON.stringify(Object.fromEntries(members)));
  }
}

/** At the highest level, so that no log level hides it. */
export function announceDryRun(logger: Logger, totals?: Totals): void {
  const counts = [...(totals?.sinks ?? [])].map(([sink, { count }]) => ` Records for ${sink}: ${count}.`).join('');
  const message = totals
    ? `nothing was sent, and no checkpoint moved.${counts}`
    : 'nothing will be sent, and no checkpoint will move.';
  logger.error({ type: 'dryRun' }, `DRY RUN: ${message}`);
}
