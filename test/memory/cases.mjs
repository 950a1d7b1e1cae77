// Each case fills a hub in one process, and is read by a pipeline in another, whose memory is measured.
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';

export const MB = 2 ** 20;

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));
export const hubsOf = ({ hubs = 1 }) => times(hubs, (n) => (n === 0 ? 'in' : `in-${n}`));
const record = (key, bytes) => `{"key":"${key}","text":"${'x'.repeat(bytes)}"}`;
const logs = (records) => Buffer.from(`{"records":[${records.join(',')}]}`);
/** About 50 KB, as Azure's diagnostic settings write them. */
const LOGS = logs(times(50, (n) => record(`key-${n % 8}`, 975)));
const LARGE = Buffer.from(record('large', 1_000_000));

/** The same events on every partition. */
const backlog = (partitions, each, body = LOGS, recordsEach = 50) => ({
  partitions,
  events: partitions * each,
  delivered: partitions * each * recordsEach,
  fill(hub, name) {
    for (let id = 0; id < partitions; id++) hub.publish(name, Array(each).fill(body), { partitionId: `${id}` });
  },
});

/** Small events earn a link its credit, and then large ones spend it. */
const burstAfter = (prelude, preludeEvents) => ({
  partitions: 4,
  events: preludeEvents + 600,
  delivered: preludeEvents + 600,
  split: false,
  async feed(hub, out, stopSink) {
    while (hub.readers().length < 4) await sleep(10);
    await prelude(hub);
    while (out.count('out') < preludeEvents) await sleep(10);
    stopSink();
    hub.publish('in', Array(600).fill(LARGE));
  },
});
const small = (count) => times(count, (n) => record(n % 8, 10));

const MILLION_KEYS = {
  partitions: 4,
  events: 10_000,
  delivered: 1_000_000,
  sinkIsLocal: true,
  fill(hub) {
    const event = (n) => logs(times(100, (index) => record(`device-${n}-${index}`, 50)));
    hub.publish('in', times(10_000, event));
  },
};

/**
 * - The budget is the default one, unless `budgetMb` is given.
 * - With `hubs`, there are so many alike, whose sources share the budget. `delivered` is for each.
 * - `fill` runs before the pipeline starts, and `feed` beside it.
 * - With `stopsSink`, or once `feed` says so, the output hub confirms nothing until the pipeline has reported a stall.
 * - With `stateMb`, each key has an actor and a timer, which are kept in files.
 * - With `stuckPartition`, that partition's records wait in a callback until all the others have been delivered.
 */
export const CASES = {
  '32 full partitions and a stopped sink': { ...backlog(32, 64), stopsSink: true, budgetMb: 32 },
  'ten times that backlog, and the default budget': { ...backlog(32, 640), stopsSink: true },
  'ten hubs with backlogs, and a stopped sink': { ...backlog(4, 300), hubs: 10, stopsSink: true, budgetMb: 256 },
  '32 partitions of 200-byte events and a stopped sink': {
    ...backlog(32, 20_000, Buffer.from(record('key', 180)), 1),
    split: false,
    stopsSink: true,
  },
  '1,024 partitions of 700 KB events and a stopped sink': {
    ...backlog(1024, 1, Buffer.from(record('large', 700_000)), 1),
    split: false,
    stopsSink: true,
  },
  'a burst of 1 MB events into a stopped sink, after idling': burstAfter(() => sleep(10_000), 0),
  'a burst of 1 MB events into a stopped sink, after a trickle': burstAfter(async (hub) => {
    for (let round = 0; round < 500; round++) {
      hub.publish('in', small(4));
      await sleep(20);
    }
  }, 2000),
  'a burst of 1 MB events into a stopped sink, after a flood of small ones': burstAfter(
    (hub) => hub.publish('in', small(40_000)),
    40_000,
  ),
  'a million distinct keys': MILLION_KEYS,
  'a million actors and timers, plus twice the limit on state': { ...MILLION_KEYS, stateMb: 256 },
  'a filter that keeps 1 record in 200, and a stopped sink': {
    ...backlog(4, 750, logs(times(200, (n) => record(n === 0 ? 'keep' : 'drop', 975))), 1),
    keep: 'keep',
    stopsSink: true,
  },
  'events of 100,000 tiny records, and a stopped sink': {
    ...backlog(4, 4, logs(Array(100_000).fill('{"key":1}')), 100_000),
    stopsSink: true,
  },
  'gzip at 100 to 1, and a stopped sink': {
    ...backlog(4, 30, gzipSync(logs(times(4000, (n) => record(`key-${n % 8}`, 975)))), 4000),
    stopsSink: true,
  },
  'one stuck partition among flowing ones': { ...backlog(4, 3000), stuckPartition: '0' },
};
