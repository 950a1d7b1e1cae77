import { describe, expect, it } from 'vitest';
import { rxhub, startRxhub } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { producerOf, send } from '../testing/hub/support.js';

async function startHub(...flags) {
  const run = startRxhub(['hub', '--port', 0, ...flags]);
  await until(() => run.stdout.includes('\n') || run.child.exitCode !== null);
  return { run, connectionString: run.stdout.split('\n')[0] };
}

describe('rxhub hub', () => {
  it('prints its connection string first, serves the hubs named, and ends on SIGTERM', async () => {
    const { run, connectionString } = await startHub('--hubs', 'Logs: 2, out=3,');
    expect(await producerOf(connectionString, 'logs').getPartitionIds()).toEqual(['0', '1']);
    expect(await producerOf(connectionString, 'out').getPartitionIds()).toEqual(['0', '1', '2']);
    run.child.kill('SIGTERM');
    expect(await run.ended).toMatchObject({ code: 0, stdout: `${connectionString}\n` });
  });

  it('takes limits and faults', async () => {
    const flags = '--max-message-bytes 256kb --throttle-every 2 --confirm-delay 5ms';
    const producer = producerOf((await startHub(...flags.split(' '))).connectionString);
    expect((await producer.createBatch()).maxSizeInBytes).toBe(262_144);
    await send(producer, ['a']);
    await expect(send(producer, ['b'])).rejects.toMatchObject({ code: 'ServerBusyError' });
  });

  it.each([
    ['--hubs in:four', 'as in in:4,out:4'],
    ['--hubs in:2000', '1024'],
    ['--confirm-delay 20', 'with its unit'],
    ['--tls-cert server.pem', '--tls-key'],
  ])('refuses %s', async (flags, words) => {
    const run = await rxhub(['hub', '--port', 0, ...flags.split(' ')]);
    expect(run).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(words) });
  });
});
