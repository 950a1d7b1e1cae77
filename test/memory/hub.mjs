// Serves one case, and prints its two connection strings. A line on stdin restarts the sink; its end ends this process.
import '../helpers/loopback-only.mjs';
import { startLocalHub } from 'rxhub/testing';
import { CASES, hubsOf, MB } from './cases.mjs';

const { partitions, fill, feed, stopsSink } = CASES[process.argv[2]];
const names = hubsOf(CASES[process.argv[2]]);
const hubs = Object.fromEntries(names.map((name) => [name, partitions]));
const hub = await startLocalHub({ hubs, maxRetainedBytes: 2048 * MB });
const out = await startLocalHub({ hubs: { out: 4 }, maxRetainedBytes: 16 * MB });
const stopSink = () => process.stdin.once('data', out.faults.holdConfirms());

for (const name of names) fill?.(hub, name);
if (stopsSink) stopSink();
process.stdin.on('end', () => process.exit()).resume();
console.log(JSON.stringify([hub.connectionString, out.connectionString]));
await feed?.(hub, out, stopSink);
