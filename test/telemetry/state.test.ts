import { Subject } from 'rxjs';
import { expect, it } from 'vitest';
import { distinctValue, groupByKey, handle } from '../../src/index.js';
import { collect, watch } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';
import { counter, counting } from '../operators/stateful/support.js';
import { startHub } from './hub.js';
import { idOf, recordTelemetry } from './recording.js';

const HOUR_MS = 3_600_000;
const byKey = groupByKey('$.key');
const taken = handle(() => {});

it('measures each stateful step, the late records and the clock, with no key for a label', async () => {
  const telemetry = recordTelemetry();
  const { hub, source } = await startHub();
  const time = Date.now();
  const bodies = [
    { key: 'secret-a', id: 1, time },
    { key: 'secret-b', id: 2, time },
    { key: 'secret-b', id: 3, time: 0 },
  ];
  hub.publish(
    'in',
    bodies.map((body) => ({ body })),
  );
  const drainOn = new Subject();
  const records = source({ drainOn, maxStateBytes: 1_000_000, clockMarginMs: HOUR_MS });
  const once = distinctValue({ name: 'once', by: '$.id', ttlMs: HOUR_MS });
  const run = watch(records.pipe(once, byKey, counting({ sizeMs: 1, time: '$.time', maxLatenessMs: HOUR_MS }), taken));
  // By then the state has been encoded, so its size stands still.
  await until(() => records.snapshot().partitions[0]?.checkpoint?.sequenceNumber === 2);

  const { find, total, points } = await telemetry.metrics();
  const bySteps = (name) => ['once', 'w'].map((step) => total(name, { 'rxhub.step': step }));
  expect(bySteps('rxhub.state.keys')).toEqual([3, 2]);
  expect(bySteps('rxhub.state.timers')).toEqual([3, 2]);
  expect(bySteps('rxhub.state.size')).toEqual(records.snapshot().steps.map(({ bytes }) => bytes));
  expect(total('rxhub.state.limit')).toBe(1_000_000);
  expect([total('rxhub.records.late'), total('rxhub.records.rejected')]).toEqual([1, 1]);
  expect(find('rxhub.clock.lag')).toHaveLength(1);
  expect(total('rxhub.clock.lag')).toBeLessThanOrEqual(records.snapshot().clockLagMs / 1000);
  expect(JSON.stringify(points)).not.toContain('secret');

  drainOn.next(0);
  await until(() => run.isComplete);
  expect((await telemetry.metrics()).total('rxhub.state.keys')).toBe(0);
});

it('counts an event that turns up behind the clock', async () => {
  const telemetry = recordTelemetry();
  const { hub, source } = await startHub({ hubs: { in: 2 } });
  const publish = (partitionId, time) =>
    hub.publish('in', ['{"key":"a"}'], { partitionId, enqueuedTime: new Date(time) });
  publish('0', 2000);
  const run = watch(source({ clockMarginMs: 0 }).pipe(byKey, counter(), taken));
  await until(() => run.outputs.length === 1);
  publish('1', 1000);
  await until(() => run.outputs.length === 2);
  expect((await telemetry.metrics()).total('rxhub.clock.events_behind')).toBe(1);
});

it('has no metric of state for a pipeline that keeps none', async () => {
  const telemetry = recordTelemetry();
  const { hub, source } = await startHub();
  hub.publish('in', ['1']);
  const run = watch(source().pipe(taken));
  await until(() => run.outputs.length === 1);
  expect((await telemetry.metrics()).points.filter(({ name }) => /state|clock|late/.test(name))).toEqual([]);
});

it("has the commit in each batch's trace, once, and before its checkpoint", async () => {
  const telemetry = recordTelemetry();
  const { hub, source } = await startHub({ hubs: { in: 2 } });
  for (const partitionId of ['0', '1']) hub.publish('in', ['{"key":"a"}'], { partitionId });
  await collect(source({ stopWhenCaughtUp: true, clockMarginMs: 0 }).pipe(byKey, counter(), taken));

  const traces = telemetry.named('process').map((batch) => ({
    outcome: batch.attributes['rxhub.outcome'],
    steps: telemetry.ended.filter((span) => span.parentSpanContext?.spanId === idOf(batch)).map(({ name }) => name),
  }));
  expect(traces).toEqual(Array(2).fill({ outcome: 'checkpointed', steps: ['commit_state in', 'checkpoint in'] }));
  expect(telemetry.open.size).toBe(0);
  const { find } = await telemetry.metrics();
  expect(find('messaging.client.operation.duration', { 'messaging.operation.name': 'commit_state' })).toHaveLength(1);
});
