import { expect, onTestFinished, test } from 'vitest';
import { fromEventHubs, memoryCheckpoints, sendBatches } from '../../../src/index.js';
import { startLocalHub, toMemory } from '../../../src/testing/index.js';
import { collect, gate, range, recordingLogger, watch } from '../../helpers/pipeline.js';
import { until } from '../../helpers/until.js';

async function start(options, sink, backlog = []) {
  const hub = await startLocalHub({ hubs: { in: 1 } });
  onTestFinished(() => hub.close());
  hub.publish('in', backlog);
  const { connectionString } = hub;
  const source = fromEventHubs({ connectionString, eventHub: 'in', logger: recordingLogger(), ...options });
  const events = watch(source.events).outputs;
  const ofType = (wanted) => events.filter(({ type }) => type === wanted);
  const run = watch(source.pipe(sendBatches(sink)));
  await until(() => hub.readers().length === 1);
  const publish = (count, bytes = 10) =>
    hub.publish(
      'in',
      range(count).map(() => ({ body: 'x'.repeat(bytes) })),
    );
  return { hub, source, run, ofType, publish };
}

test('a link that has credit and a backlog, and brings nothing, is reported and reopened', async () => {
  const sink = toMemory();
  const { hub, ofType, publish } = await start({ stallTimeoutMs: 200 }, sink);
  hub.faults.silenceReaders();
  publish(3);
  await until(() => sink.values.length === 3);
  expect(ofType('stalled')[0]).toMatchObject({ cause: 'link', partitionId: '0', sequenceNumber: 0 });
});

test('a stopped sink is reported as that, reopens nothing, and leaves the lag right', async () => {
  const sink = gate();
  const options = { stallTimeoutMs: 1000, maxBufferBytes: 200_000 };
  const { hub, source, ofType, publish } = await start(options, { send: () => sink.opened });
  // A link that was reopened would start further on.
  const [link] = hub.readers();
  publish(2000, 1000);
  await until(() => ofType('stalled').length >= 2);
  expect(new Set(ofType('stalled').map(({ cause }) => cause))).toEqual(new Set(['sink']));
  expect(hub.readers()).toMatchObject([{ selector: link.selector }]);
  publish(500);
  await until(() => source.snapshot().partitions[0].lagEvents === 2500);
  expect(source.snapshot().partitions[0]).toMatchObject({ state: 'waiting', stall: 'sink' });
  expect(source.snapshot().partitions[0].lagMs).toBeGreaterThanOrEqual(1000);
  sink.open();
  await until(() => source.snapshot().partitions[0].lagEvents === 0 && source.health().status === 'healthy');
  expect(source.snapshot().counts).toMatchObject({ events: 2500, delivered: 2500 });
});

test('events that expire unread are reported', async () => {
  const sink = gate();
  const { hub, source, ofType, publish } = await start({ maxBufferBytes: 20_000 }, { send: () => sink.opened });
  publish(2000, 1000);
  await until(() => source.snapshot().partitions[0].state === 'waiting');
  hub.ageOut('in', { before: 1900 });
  sink.open();
  await until(() => source.snapshot().partitions[0].checkpoint?.sequenceNumber === 1999);
  const [{ firstSequenceNumber, lastSequenceNumber }] = ofType('gap');
  expect(source.snapshot().counts.events + (lastSequenceNumber - firstSequenceNumber + 1)).toBe(2000);
  expect(source.health()).toEqual({ status: 'degraded', problems: [expect.stringContaining('expired before')] });
});

test('lag is unknown while the hub cannot be asked', async () => {
  const { hub, source } = await start({ stallTimeoutMs: 200 }, toMemory());
  const lag = () => source.snapshot().partitions[0].lagEvents;
  await until(() => lag() === 0);
  const restore = hub.faults.disableHub('in');
  await until(() => lag() === undefined);
  restore();
  await until(() => lag() === 0);
});

test('a calm start and stop are a few lines, however many partitions there are', async () => {
  const hub = await startLocalHub({ hubs: { in: 32 } });
  onTestFinished(() => hub.close());
  const logger = recordingLogger();
  const options = { connectionString: hub.connectionString, eventHub: 'in', checkpoints: memoryCheckpoints(), logger };
  await collect(fromEventHubs({ ...options, stopWhenCaughtUp: true }));
  const shown = logger.lines.filter(({ level }) => level !== 'debug');
  expect(shown.map(({ type }) => type).sort()).toEqual(['draining', 'reading']);
});

test('stopWhenCaughtUp does not wait for a backlog that has expired, and reports it', async () => {
  const sink = gate();
  const options = { startPosition: 'earliest', stopWhenCaughtUp: true, maxBufferBytes: 20_000, stallTimeoutMs: 400 };
  const backlog = range(2000).map(() => 'x'.repeat(1000));
  const { hub, source, run, ofType } = await start(options, { send: () => sink.opened }, backlog);
  await until(() => source.snapshot().partitions[0].state === 'waiting');
  hub.ageOut('in', { before: 2000 });
  sink.open();
  await until(() => run.isComplete, 15_000);
  const { events } = source.snapshot().counts;
  expect(ofType('gap')).toMatchObject([{ firstSequenceNumber: events, lastSequenceNumber: 1999 }]);
});
