// Nobody here can reach Azure, so what we put on the wire is held equal to what Microsoft's client puts there.
import { EventHubConsumerClient } from '@azure/event-hubs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { createAmqpClient } from '../../../src/protocols/amqp/client.js';
import { takeFrames } from '../../helpers/amqp-frames.js';
import { until } from '../../helpers/until.js';
import { openClient, read, startHub, startTap } from './support.js';

const NO_CHECKPOINTS = {
  listOwnership: async () => [],
  claimOwnership: async () => [],
  listCheckpoints: async () => [],
  updateCheckpoint: async () => {},
};

async function start() {
  // A signature covers its expiry, so both must be made in the same second.
  const now = vi.spyOn(Date, 'now').mockReturnValue(Date.now());
  onTestFinished(() => now.mockRestore());
  const hub = await startHub();
  hub.publish('in', ['a', 'b'], { partitionId: '1' });
  const tap = await startTap(hub.port);
  return { tap, connectionString: hub.connectionStringFor({ port: tap.port, hub: 'in' }) };
}

describe("our frames and the SDK's", () => {
  it.each([
    ['the start', { offset: '-1' }, {}, false],
    ['an offset, with an epoch', { offset: '0' }, { offset: '0' }, true],
    ['a sequence number', { sequenceNumber: 0 }, { sequenceNumber: 0 }, false],
    ['a time', { enqueuedOn: new Date(1234) }, { enqueuedTime: new Date(1234) }, false],
  ])('are equal for the token and the attach, from %s', async (_, startPosition, after, exclusive) => {
    const { tap, connectionString } = await start();
    const sdk = new EventHubConsumerClient('group', connectionString, ...(exclusive ? [NO_CHECKPOINTS] : []));
    await new Promise((processEvents, processError) => {
      sdk.subscribe('1', { processEvents, processError }, { startPosition });
    });
    await sdk.close();
    const theirs = takeFrames(tap);

    const client = openClient(createAmqpClient, { connectionString }, { consumerGroup: 'group', exclusive });
    const reader = read(client, { partitionId: '1', after });
    await until(() => reader.events.length > 0);

    expect(theirs.join()).toMatch(/put-token.*SharedAccessSignature.*selector-filter/s);
    expect(theirs.join().includes('com.microsoft:epoch')).toBe(exclusive);
    expect(takeFrames(tap)).toEqual(theirs);
  });

  it('are equal for questions about the hub and a partition', async () => {
    const { tap, connectionString } = await start();
    const sdk = new EventHubConsumerClient('group', connectionString);
    await sdk.getPartitionIds();
    await sdk.getPartitionProperties('1');
    await sdk.close();
    const theirs = takeFrames(tap);

    const client = openClient(createAmqpClient, { connectionString });
    await client.partitionRange('1');

    expect(theirs.join()).toMatch(/com.microsoft:eventhub.*com.microsoft:partition/s);
    expect(takeFrames(tap)).toEqual(theirs);
  });
});
