import { describe, expect, it } from 'vitest';
import { createAmqpClient } from '../../../src/protocols/amqp/client.js';
import { createSdkClient } from '../../../src/protocols/amqp/sdk/client.js';
import { rxhubInProcess } from '../../cli/in-process.js';
import { temporaryFolder } from '../../helpers/process.js';
import { until } from '../../helpers/until.js';
import { numbered, openClient, read, startHub, startTap } from './support.js';

describe.each([
  ['createAmqpClient', createAmqpClient],
  ['createSdkClient', createSdkClient],
])("%s, under the service's quota,", (_, create) => {
  async function start(partitions, perSecond = 50, options = {}) {
    const hub = await startHub({ hubs: { in: partitions } });
    const tap = await startTap(hub.port);
    hub.faults.limitManagementCalls(perSecond);
    const client = openClient(create, { connectionString: hub.connectionStringFor(tap) }, options);
    return { hub, tap, client, askAll: () => numbered(partitions).map((id) => client.partitionRange(id)) };
  }

  it('asks about every partition with one call each, and is never refused', async () => {
    const { hub, askAll } = await start(120);
    await Promise.all(askAll());
    expect(hub.stats()).toMatchObject({ managementCalls: 121, refusedManagementCalls: 0 });
  });

  it('asks again when others have used the quota up, and closes nothing', async () => {
    const { hub, client, askAll } = await start(15, 10);
    const reader = read(client);
    await until(() => hub.readers().length === 1);
    await client.partitionIds();
    const { connections } = hub.stats();
    expect(await Promise.all(askAll())).toHaveLength(15);
    expect(hub.stats().refusedManagementCalls).toBeGreaterThan(0);
    expect([reader.errors, hub.readers().length, hub.stats().connections]).toEqual([[], 1, connections]);
  });

  it('asks for a partition that waits to be read before it polls', async () => {
    const { hub, client } = await start(2);
    read(client);
    await until(() => hub.readers().length === 1);
    let polled = 0;
    for (let poll = 0; poll < 200; poll++)
      client.partitionRange('0').then(
        () => polled++,
        () => {},
      );
    await client.partitionRange('1');
    expect(polled).toBeLessThan(100);
  });

  it('fails the calls that wait their turn with the first that times out', async () => {
    const { hub, tap, client, askAll } = await start(1024, 50, { timeoutMs: 1500 });
    await until(() => client.partitionIds().catch(() => false));
    tap.toClient = () => {};
    const outcomes = await Promise.allSettled(askAll());
    expect(new Set(outcomes.map(({ reason }) => reason.retryable))).toEqual(new Set([true]));
    expect(hub.stats().connections).toBeLessThan(4);
  });

  it('ends the calls that wait their turn when it is closed', async () => {
    const { client, askAll } = await start(1024);
    const outcomes = Promise.allSettled(askAll());
    await client.close();
    expect((await outcomes).at(-1).reason.message).toContain('closed');
  });
});

it('rxhub lag keeps to the quota', async () => {
  const hub = await startHub({ hubs: { in: 100 } });
  hub.faults.limitManagementCalls();
  const args = ['lag', '--event-hub', 'in', '--checkpoint-file', `${temporaryFolder()}/checkpoints.json`, '--json'];
  const { code, stdout } = await rxhubInProcess(args, { env: { RXHUB_CONNECTION_STRING: hub.connectionString } });
  expect([code, stdout.trimEnd().split('\n').length, hub.stats().refusedManagementCalls]).toEqual([0, 100, 0]);
  expect(hub.stats().managementCalls).toBeLessThan(120);
});
