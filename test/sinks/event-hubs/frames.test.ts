// Nobody here can reach Azure, so what the sink puts on the wire is held equal to what `sendBatch` puts there.
import { EventHubProducerClient } from '@azure/event-hubs';
import { expect, onTestFinished, test } from 'vitest';
import { toEventHubs } from '../../../src/sinks/event-hubs/to-event-hubs.js';
import { takeFrames } from '../../helpers/amqp-frames.js';
import { startHub, startTap } from '../../protocols/amqp/support.js';
import { attempt, opened, record } from '../../suites/sink-driver.js';

test.each([
  ['no route', {}],
  ['a key', { partitionKey: 'alpha' }],
  ['a partition', { partitionId: '1' }],
])("the transfers of a batch with %s are the SDK's, in one frame or in several", async (_, route) => {
  const hub = await startHub();
  const tap = await startTap(hub.port);
  const connectionString = hub.connectionStringFor({ port: tap.port, hub: 'in' });
  const bodies = [['a', 'b'], ['c'.repeat(100_000), 'd'.repeat(100_000)], ['e']];
  const afterAttach = async (send) => {
    await send(['attach']);
    takeFrames(tap);
    for (const batch of bodies) await send(batch);
    // The channel's number depends on what was attached before.
    return takeFrames(tap).map((frame) => frame.slice(0, 6) + frame.slice(8));
  };

  const sdk = new EventHubProducerClient(connectionString);
  onTestFinished(() => sdk.close());
  const theirs = await afterAttach(async (texts) => {
    const batch = await sdk.createBatch(route);
    for (const text of texts) batch.tryAdd({ body: Buffer.from(text) });
    await sdk.sendBatch(batch);
  });
  const sink = await opened(toEventHubs({ connectionString, ...route }));
  const recordOf = (text) => record(text);
  const ours = await afterAttach((texts) => attempt(sink, texts.map(recordOf)));

  expect(theirs).toHaveLength(6);
  expect(ours).toEqual(theirs);
});
