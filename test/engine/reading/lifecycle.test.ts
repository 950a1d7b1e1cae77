import { finalize, Subject } from 'rxjs';
import { expect, test } from 'vitest';
import { handle } from '../../../src/index.js';
import { collect, watch } from '../../helpers/pipeline.js';
import { until } from '../../helpers/until.js';
import { startHub } from '../../telemetry/hub.js';

/** Reads two partitions, with a handler that fails on any event. */
async function start() {
  const { hub, source } = await startHub({ hubs: { in: 2 } });
  const drainOn = new Subject();
  const records = source({ drainOn });
  const events = watch(records.events).outputs;
  const idsOf = (wanted) => events.flatMap(({ type, partitionId }) => (type === wanted ? partitionId : [])).sort();
  const ending = { lost: undefined };
  const run = watch(
    records.pipe(
      handle(() => Promise.reject(new Error('a bug'))),
      finalize(() => {
        ending.lost = idsOf('lost');
      }),
    ),
  );
  await until(() => hub.readers().length === 2);
  return { hub, drainOn, events, idsOf, ending, run };
}

test.each([
  ['a drain', ({ drainOn }) => drainOn.next(0)],
  ['an unsubscribe', ({ run }) => run.subscription.unsubscribe()],
  ['an error', ({ hub }) => hub.publish('in', ['1'])],
])('each partition that was assigned is lost once, by the end of %s', async (_name, end) => {
  const reading = await start();
  const { hub, idsOf, ending } = reading;
  expect([idsOf('assigned'), idsOf('lost')]).toEqual([['0', '1'], []]);
  end(reading);
  await until(() => ending.lost && hub.readers().length === 0);
  expect(ending.lost).toEqual(['0', '1']);
  expect(idsOf('lost')).toEqual(['0', '1']);
});

test('a partition that another reader takes is lost, and not again when the run ends', async () => {
  const { hub, events, idsOf, run } = await start();
  hub.faults.detachLinks({ partitionId: '1', condition: 'amqp:link:stolen' });
  const lost = await until(() => events.find(({ type }) => type === 'lost'));
  expect(lost).toMatchObject({ partitionId: '1', reason: 'another reader has taken it' });
  run.subscription.unsubscribe();
  expect(idsOf('lost')).toEqual(idsOf('assigned'));
});

test.each([
  [false, 1],
  [true, 0],
])('with dryRun: %s, checkpointed comes %i times', async (dryRun, times) => {
  const { hub, source } = await startHub();
  hub.publish('in', ['1']);
  const records = source({ dryRun, stopWhenCaughtUp: true });
  const events = watch(records.events).outputs;
  expect(await collect(records.pipe(handle(() => 'done')))).toEqual(['done']);
  expect(events.filter(({ type }) => type === 'checkpointed')).toHaveLength(times);
});
