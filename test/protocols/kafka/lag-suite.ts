import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { fromEventHubs, sendBatches } from '../../../src/index.js';
import { toMemory } from '../../../src/testing/index.js';
import { quietLogger } from '../../helpers/kafka-hubs.js';
import { collect, range } from '../../helpers/pipeline.js';
import { rxhub, temporaryFolder } from '../../helpers/process.js';

export function lagSuite(kafka) {
  it("rxhub lag prints a group's lag, and leaves the group as it was", async () => {
    const hub = await kafka.createHub(2);
    const events = (count) => range(count).map((n) => ({ body: String(n) }));
    await hub.publish('0', events(3));
    const settings = { startPosition: 'earliest', stopWhenCaughtUp: true, logger: quietLogger };
    await collect(fromEventHubs({ ...hub.options, ...settings }).pipe(sendBatches(toMemory())));
    await hub.publish('0', events(4));
    await hub.publish('1', events(2));
    const committed = await hub.committed();

    const { connectionString, brokers, tls } = hub.options;
    const ca = join(temporaryFolder(), 'ca.pem');
    writeFileSync(ca, String(tls.ca));
    const door = ['--protocol', 'kafka', '--brokers', brokers.join(), '--tls-ca', ca];
    const { code, stdout, stderr } = await rxhub(
      ['lag', ...door, '--event-hub', hub.topic, '--consumer-group', hub.groupId, '--json'],
      { env: { RXHUB_CONNECTION_STRING: connectionString } },
    );
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    expect(
      stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line)),
    ).toMatchObject([
      { partitionId: '0', checkpointSequenceNumber: 2, lastSequenceNumber: 6, lagEvents: 4 },
      { partitionId: '1', lastSequenceNumber: 1, lagEvents: 2 },
    ]);
    expect([await hub.members(), await hub.committed()]).toEqual([[], committed]);
  });
}
