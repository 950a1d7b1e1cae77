import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { lastValueFrom } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { fromEventHubs, groupByKey, handle, memoryCheckpoints, timeWindow } from '../../src/index.js';
import { canRunKafka, KAFKA_STREAMS, ONLY_WARNINGS } from '../helpers/kafka.mjs';
import { quietLogger, useKafka } from '../helpers/kafka-hubs.js';
import { temporaryFolder } from '../helpers/process.js';
import { Random } from '../helpers/random.mjs';
import { mavenClasspath } from '../helpers/toolchains.mjs';

const ORACLE = fileURLToPath(new URL('StreamsWindows.java', import.meta.url));
const PARTITIONS = 4;
const USERS = 200;
const RECORDS_EACH = 50;
const [SIZE_MS, HOP_MS, GAP_MS, LATENESS_MS] = [10_000, 4000, 3000, 8000];
/** The hop does not divide the size, so a record is in two windows or in three. */
const WINDOWS = {
  tumbling: { sizeMs: SIZE_MS },
  hopping: { sizeMs: SIZE_MS, hopMs: HOP_MS },
  session: { gapMs: GAP_MS },
};

/** Each user's records step from one awkward time to the next, on any partition. They are in order of arrival. */
function makeRecords(random, delayMs) {
  const nextEdge = (time, everyMs) => time - (time % everyMs) + everyMs;
  const steps = [
    (time) => time + random.pick([0, 1, GAP_MS - 1, GAP_MS, GAP_MS + 1]),
    (time) => nextEdge(time, random.pick([SIZE_MS, HOP_MS])) + random.pick([-1, 0, 1]),
    (time) => time + random.between(0, 2 * GAP_MS),
  ];
  const records = [];
  for (let user = 0; user < USERS; user++) {
    let at = Date.UTC(2025, 0, 6);
    for (let count = 0; count < RECORDS_EACH; count++) {
      at = random.pick(steps)(at);
      const value = JSON.stringify({ id: records.length, user: `user-${user}`, at });
      records.push({ value, timestamp: at + delayMs(random), partition: random.between(0, PARTITIONS - 1) });
    }
  }
  return records.sort((one, other) => one.timestamp - other.timestamp);
}

const lineOf = (kind, key, start, end, ids) => [kind, key, start, end, ...ids.toSorted((a, b) => a - b)].join(' ');

describe.runIf(canRunKafka('the comparison with Kafka Streams'))('windows equal those of Kafka Streams', () => {
  // The records bring their own timestamps, which are older than any retention.
  const kafka = useKafka({ properties: { 'log.message.timestamp.type': 'CreateTime', 'log.retention.ms': -1 } });

  async function theirs(topic, count, timeField) {
    const broker = `127.0.0.1:${kafka.broker.plainPort}`;
    const job = JSON.stringify({ broker, topic, count, timeField, windows: WINDOWS, folder: temporaryFolder() });
    const args = ['-XX:TieredStopAtLevel=1', ONLY_WARNINGS, '-cp', await mavenClasspath(KAFKA_STREAMS), ORACLE, job];
    const running = promisify(execFile)('java', args, { maxBuffer: 2 ** 26 });
    onTestFinished(() => void running.child.kill('SIGKILL'));
    return (await running).stdout
      .trim()
      .split('\n')
      .map((line) => {
        const [kind, key, start, end, ...ids] = line.split(' ');
        // Their session ends at its last record, and ours 1 ms after it.
        return lineOf(kind, key, start, Number(end) + (kind === 'session' ? 1 : 0), ids);
      });
  }

  async function ours(hub, kind, timeField) {
    const lines = [];
    const source = fromEventHubs({
      ...hub.options,
      consumerGroup: randomUUID(),
      stateStore: memoryCheckpoints(),
      startPosition: 'earliest',
      stopWhenCaughtUp: true,
      logger: quietLogger,
    });
    const windows = timeWindow({
      name: kind,
      ...WINDOWS[kind],
      ...(kind === 'session' && { merge: (some, others) => [...some, ...others] }),
      ...(timeField && { time: `$.${timeField}`, maxLatenessMs: LATENESS_MS }),
      initial: () => [],
      reduce: (ids, record) => [...ids, record.get('$.id')],
    });
    const keep = handle(
      ({ value: { key, start, end, value } }) => void lines.push(lineOf(kind, key, +start, +end, value)),
    );
    await lastValueFrom(source.pipe(groupByKey('$.user'), windows, keep));
    return lines;
  }

  it.for([
    { by: 'enqueued time', seed: 1, delayMs: () => 0 },
    {
      by: 'the records’ own time, out of order up to the very limit',
      seed: 2,
      timeField: 'at',
      delayMs: (random) => random.pick([0, LATENESS_MS, random.between(-1000, LATENESS_MS)]),
    },
  ])('tumbling, hopping and session, by $by', async ({ seed, delayMs, timeField }) => {
    const hub = await kafka.createHub(PARTITIONS);
    const records = makeRecords(new Random(seed), delayMs);
    await hub.produce(records);

    const [expected, ...actual] = await Promise.all([
      theirs(hub.topic, records.length, timeField),
      ...Object.keys(WINDOWS).map((kind) => ours(hub, kind, timeField)),
    ]);
    for (const lines of actual) expect(lines.length).toBeGreaterThan(USERS);
    expect(actual.flat().sort()).toEqual(expected.sort());
  });
});
