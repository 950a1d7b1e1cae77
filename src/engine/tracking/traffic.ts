import type { Attempted, TracedJob } from '../probe.js';
import { DeadLetter } from '../sending/dead-letter.js';
import type { Destination } from '../sending/sink.js';
import type { Tally } from '../status.js';

/** Counts what one attempt to send has delivered, once it ends. One that fails may have delivered a part. */
export function countTraffic(
  to: Destination,
  job: TracedJob,
  records: readonly Attempted[],
  sent: Promise<void>,
): void {
  if (records[0]?.value instanceof DeadLetter) return;
  const count = (isConfirmed: boolean): void => {
    const bySource = deliveredBytesBySource(records, isConfirmed);
    const recordBytes = [...bySource.values()].reduce((sum, bytes) => sum + bytes, 0);
    if (recordBytes === 0) return;
    const requests = job.publications.slice(counted.get(job) ?? 0);
    if (!isConfirmed) counted.set(job, job.publications.length);
    const wireBytes = requests.length > 0 ? requests.reduce((sum, { bytes }) => sum + bytes, 0) : recordBytes;
    // After a `merge`, a request may hold the records of several sources.
    for (const [tally, bytes] of bySource) tally.countSent(to, bytes, Math.round(wireBytes * (bytes / recordBytes)));
  };
  sent.then(
    () => count(true),
    () => count(false),
  );
}

/** How many of a job's requests its failed attempts have counted. */
const counted: WeakMap<TracedJob, number> = new WeakMap();

function deliveredBytesBySource(records: readonly Attempted[], isConfirmed: boolean): Map<Tally, number> {
  const sums: Map<Tally, number> = new Map();
  for (let at = 0; at < records.length; ) {
    const upstream = records[at]?.upstream;
    let bytes = 0;
    for (let record = records[at]; record && record.upstream === upstream; record = records[++at]) {
      if (!record.isRejected && (isConfirmed || record.isSettled)) bytes += record.size;
    }
    if (upstream && bytes > 0) sums.set(upstream.tally, (sums.get(upstream.tally) ?? 0) + bytes);
  }
  return sums;
}
