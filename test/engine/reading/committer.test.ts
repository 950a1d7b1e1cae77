import { expect, onTestFinished, test, vi } from 'vitest';
import { handle } from '../../../src/index.js';
import { hubSource } from '../../../src/sources/hub-source.js';
import { recordingLogger, watch } from '../../helpers/pipeline.js';

const at = (sequenceNumber) => ({ sequenceNumber, offset: String(sequenceNumber) });

test('a store that cannot bear many commits gets few, but the last of a partition that has caught up at once', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const commits = [];
  let link;
  const client = {
    // Partition 1 is another replica's, and keeps the run waiting.
    partitionIds: async () => ['0', '1'],
    partitionRange: async () => ({ firstSequenceNumber: 0, last: at(9) }),
    openReceiver(_id, _after, listener) {
      link = listener;
      return { request() {}, async close() {} };
    },
    async close() {},
  };
  const group = {
    join: async ({ assigned }) => assigned('0'),
    fence: async () => ({ minIntervalMs: 60_000, commit: async ({ position }) => void commits.push(position) }),
    async load() {},
    async leave() {},
  };
  const options = { stopWhenCaughtUp: true, logger: recordingLogger() };
  const source = hubSource({ system: 'eventhubs', name: 'in' }, options, async () => ({ client, group }));
  watch(source.pipe(handle(() => {})));
  for (let n = 0; n <= 9; n++) {
    await vi.advanceTimersByTimeAsync(2000);
    link.events([{ ...at(n), value: n, byteLength: 1 }]);
  }
  await vi.advanceTimersByTimeAsync(10);
  expect(commits).toEqual([at(0), at(9)]);
});
