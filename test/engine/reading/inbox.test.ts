import { expect, onTestFinished, test } from 'vitest';
import { Budget } from '../../../src/engine/budget.js';
import { Inbox } from '../../../src/engine/reading/inbox.js';
import { fromEventHubs, sendBatches } from '../../../src/index.js';
import { systemClock } from '../../../src/support/clock.js';
import { startLocalHub } from '../../../src/testing/index.js';
import { range, recordingLogger, watch } from '../../helpers/pipeline.js';
import { until } from '../../helpers/until.js';

const MB = 2 ** 20;

function inboxes(count) {
  const budget = new Budget(128 * MB, systemClock);
  return range(count).map(() => {
    budget.shares.add({ heldBytes: 0 });
    return new Inbox(budget);
  });
}

test.each([1, 32, 1024])('one busy partition of %i gets several large events to a round trip', (count) => {
  const [inbox] = inboxes(count);
  inbox.push([{ byteLength: 600_000 }]);
  inbox.shift();
  expect(inbox.room(true)).toBeGreaterThanOrEqual(4 * 600_000);
});

test('only a few of 1,024 partitions with a backlog have credit before their events are known', () => {
  expect(inboxes(1024).filter((inbox) => inbox.room(true) > 0)).toHaveLength(16);
});

test('1,024 quiet partitions all have credit, and keep little of a burst that finds no room', () => {
  const all = inboxes(1024);
  expect(all.every((inbox) => inbox.room(false) > 0)).toBe(true);
  for (const inbox of all) {
    inbox.push([{ byteLength: 700_000 }]);
    inbox.trim();
  }
  expect(all.filter((inbox) => inbox.first).length * 700_000).toBeLessThan(17 * MB);
});

test('partitions that take turns at large events each deliver all of theirs, once and in order', async () => {
  const hub = await startLocalHub({ hubs: { in: 40 } });
  onTestFinished(() => hub.close());
  const got = range(40).map(() => []);
  const send = async ({ records }) => {
    for (const { origin } of records) got[origin.partitionId].push(origin.sequenceNumber);
  };
  const options = { eventHub: 'in', maxBufferBytes: MB, logger: recordingLogger() };
  const source = fromEventHubs({ connectionString: hub.connectionString, ...options });
  watch(source.pipe(sendBatches({ send, laneOf: () => 'one' })));
  await until(() => hub.readers().length === 40);
  for (const id of range(40)) hub.publish('in', Array(3).fill(Buffer.alloc(700_000)), { partitionId: String(id) });
  await until(() => got.flat().length >= 120);
  expect(got).toEqual(range(40).map(() => [0, 1, 2]));
});
