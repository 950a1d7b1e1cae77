import { join } from 'node:path';
import { first, retry, tap } from 'rxjs';
import { expect, it } from 'vitest';
import {
  batchWindow,
  filterValue,
  fromValues,
  groupByKey,
  sendBatches,
  splitRecords,
  storeAndForward,
} from '../../src/index.js';
import { toMemory } from '../../src/testing/index.js';
import { collect, gate, range, recordingLogger, watch, weather } from '../helpers/pipeline.js';
import { temporaryFolder } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { envelope, startHub } from './hub.js';
import { recordTelemetry } from './recording.js';

const OUTCOMES = ['delivered', 'dropped', 'rejected', 'abandoned', 'in_flight'];
const down = { send: () => Promise.reject(weather()) };
const stuck = { send: () => new Promise(() => {}) };

it('add up in every collection, through throttling, lost links, bad data and a restart', async () => {
  const telemetry = recordTelemetry();
  const { hub, source, sink } = await startHub({ hubs: { in: 2, out: 2 } });
  const events = range(40).map((n) => envelope(...range(10).map((i) => ({ key: `secret-${i % 3}`, n: n * 10 + i }))));
  hub.publish('in', ['{"records":[{"text":"raw\nbreak"},{"cut', envelope(), ...events]);
  const records = source({
    stopWhenCaughtUp: true,
    deadLetter: toMemory(),
    maxBufferBytes: 30_000,
    tags: { team: 'a' },
  });
  let hasFailed = false;
  // In the second run, since the first may end before it hears the refusals.
  records.events
    .pipe(first(({ type }) => hasFailed && type === 'started'))
    .subscribe(() => hub.faults.throttle({ times: 2 }));
  const failOnce = tap(({ value }) => {
    if (value.get('$.n') !== 200 || hasFailed) return;
    hasFailed = true;
    hub.faults.detachLinks({ only: 'writers' });
    throw new Error('a bug, once');
  });
  const keep = (record) => record.get('$.n') % 10 !== 9;
  const steps = [
    splitRecords(),
    failOnce,
    filterValue(keep),
    groupByKey('$.key'),
    batchWindow({ maxEvents: 20, lingerMs: 1 }),
  ];
  const run = watch(records.pipe(...steps, sendBatches(sink(), { retry: { initialDelayMs: 1 } }), retry(1)));
  const seen = [];
  await until(async () => {
    const isOver = run.isComplete || run.error;
    seen.push(await telemetry.metrics());
    return isOver;
  });

  expect(run.error).toBeUndefined();
  for (const { total } of seen) {
    expect(OUTCOMES.reduce((sum, name) => sum + total(`rxhub.records.${name}`), 0)).toBe(total('rxhub.records.made'));
  }
  const made = seen.map(({ total }) => total('rxhub.records.made'));
  expect(made).toEqual(made.toSorted((a, b) => a - b));
  expect(seen.some(({ total }) => total('rxhub.records.in_flight') > 0)).toBe(true);

  const { total, points } = seen.at(-1);
  const { events: admitted, inFlight, bytesIn, bytesOut, wireBytesOut, ...counts } = records.snapshot().counts;
  const sent = (name) => total(name, { 'rxhub.sink': 'out' });
  expect([total('rxhub.bytes.in'), sent('rxhub.bytes.out'), sent('rxhub.bytes.wire')]).toEqual([
    bytesIn,
    bytesOut,
    wireBytesOut,
  ]);
  expect(wireBytesOut).toBeGreaterThan(bytesOut);
  for (const [name, count] of Object.entries(counts)) {
    expect(total(`rxhub.records.${name}`), name).toBe(count);
    expect(count, name).toBeGreaterThan(0);
  }
  expect([total('messaging.client.consumed.messages'), inFlight]).toEqual([admitted, 0]);
  expect(total('rxhub.throttles')).toBeGreaterThan(0);
  expect(total('rxhub.retries', { 'error.type': 'server-busy' })).toBe(total('rxhub.throttles'));
  expect(total('messaging.client.sent.messages', { 'error.type': 'server-busy' })).toBeGreaterThan(0);
  for (const point of seen.flatMap((collection) => collection.points)) expect(point.attributes.team).toBe('a');
  expect(JSON.stringify(points)).not.toContain('secret-');
});

it('give the lag of a stalled partition as the hub grows, and zero when it is no longer ours', async () => {
  const telemetry = recordTelemetry();
  const { hub, source } = await startHub();
  const publish = (count, enqueuedTime) => hub.publish('in', range(count).map(String), { enqueuedTime });
  publish(10, new Date(Date.now() - 3_600_000));
  const records = source({ maxBufferBytes: 1, stallTimeoutMs: 40 });
  const run = watch(records.pipe(sendBatches(stuck)));
  const lagIs = (events) => async () => (await telemetry.metrics()).total('rxhub.partition.lag.events') === events;
  await until(lagIs(10));
  await until(async () => (await telemetry.metrics()).total('rxhub.stalls', { 'rxhub.stall.cause': 'sink' }) > 0);
  publish(90, new Date());
  await until(lagIs(100));

  const { total } = await telemetry.metrics();
  expect(total('rxhub.partition.lag.time', { 'messaging.destination.partition.id': '0' })).toBeGreaterThan(3599);
  expect(total('rxhub.buffer.limit')).toBe(1);
  expect(total('rxhub.buffer.usage')).toBe(records.snapshot().bufferedBytes);
  run.subscription.unsubscribe();
  expect((await telemetry.metrics()).total('rxhub.partition.lag.events')).toBe(0);
});

it('time checkpoints, and give their age', async () => {
  const telemetry = recordTelemetry();
  const { hub, source } = await startHub();
  hub.publish('in', ['1']);
  watch(source().pipe(sendBatches(toMemory())));
  await until(async () => (await telemetry.metrics()).find('rxhub.checkpoint.age').length === 1);
  const { find } = await telemetry.metrics();
  const counts = (name, operation) => find(name, { 'messaging.operation.name': operation }).map((p) => p.value.count);
  expect(counts('messaging.client.operation.duration', 'checkpoint')).toEqual([1]);
  expect(counts('messaging.client.operation.duration', 'send')).toEqual([1]);
  expect(counts('messaging.process.duration', 'process')).toEqual([1]);
});

it("say why each window closed, and how full its batch was by the window's own limits", async () => {
  const telemetry = recordTelemetry();
  const { sink } = await startHub();
  const values = range(5).map(() => Buffer.alloc(5000));
  await collect(fromValues(values).pipe(batchWindow({ maxBytes: 10_000, lingerMs: 600_000 }), sendBatches(sink())));
  const { total, find } = await telemetry.metrics();
  const closed = (reason) => total('rxhub.windows.closed', { 'rxhub.window.close_reason': reason });
  expect([closed('maxBytes'), closed('drain')]).toEqual([2, 1]);
  expect(find('rxhub.batch.fill')[0].value).toMatchObject({ count: 3, max: 1, min: expect.closeTo(0.5, 1) });
});

it("give a spool's size", async () => {
  const telemetry = recordTelemetry();
  const { hub, source } = await startHub();
  hub.publish('in', ['1']);
  const stop = gate();
  const spool = storeAndForward(down, { path: join(temporaryFolder(), 'spool'), logger: recordingLogger() });
  const records = source({ drainOn: stop.opened });
  const run = watch(records.pipe(sendBatches(spool)));
  await until(() => run.outputs.length === 1);
  expect(spool.spooledBytes).toBeGreaterThan(0);
  expect((await telemetry.metrics()).total('rxhub.spool.size')).toBe(spool.spooledBytes);
  stop.open();
  await until(() => run.isComplete);
});

it("do not show a spool's writes as sends to a hub that is down", async () => {
  const telemetry = recordTelemetry();
  const { hub, sink } = await startHub();
  hub.faults.throttle();
  const path = join(temporaryFolder(), 'spool');
  const spool = storeAndForward(sink(), { path, flushTimeoutMs: 0, logger: recordingLogger() });
  await collect(fromValues([1]).pipe(sendBatches(spool)));
  expect(hub.count('out')).toBe(0);
  expect((await telemetry.metrics()).find('messaging.client.sent.messages')).toMatchObject([
    { value: 1, attributes: { 'messaging.system': 'spool', 'messaging.destination.name': path } },
  ]);
});
