// Runs a source that never ends on each of two worker threads, or on this one. A line on stdin drains them.
import { BroadcastChannel, isMainThread, Worker, workerData } from 'node:worker_threads';
import { concat, fromEvent, NEVER, of } from 'rxjs';
import { startMonitor } from '../../../dist/cli/monitor/monitor.js';
import { read } from '../../../dist/cli/monitor/readings.js';
import { fromValues, handle } from '../../../dist/index.js';

const { flags, workers, worker } = isMainThread ? JSON.parse(process.argv[2]) : workerData;
const sources = [];
const monitor = await startMonitor(flags, () => sources.map(read), { worker });

if (isMainThread && workers) {
  for (const n of [1, 2]) new Worker(new URL(import.meta.url), { workerData: { flags, worker: n } });
} else {
  const drainOn = fromEvent(new BroadcastChannel('drain'), 'message');
  const source = fromValues(concat(of(1, 2, 3), NEVER), { drainOn, logger: monitor.logger, tags: { team: 'a"b' } });
  sources.push(source);
  source.pipe(handle(() => {})).subscribe();
}
if (isMainThread) process.stdin.on('data', () => new BroadcastChannel('drain').postMessage(0));
