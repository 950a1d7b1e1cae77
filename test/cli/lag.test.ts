import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { blobCheckpoints, fileCheckpoints, sendBatches } from '../../src/index.js';
import { toMemory } from '../../src/testing/index.js';
import { startAzurite } from '../support/azurite.mjs';
import { collect, range, watch } from '../support/pipeline.js';
import { temporaryFolder } from '../support/process.js';
import { until } from '../support/until.js';
import { startHub } from '../telemetry/hub.js';
import { rxhubInProcess as rxhub } from './in-process.js';

const lag = (hub, args, env = {}) =>
  rxhub(['lag', '--event-hub', 'in', ...args], { env: { RXHUB_CONNECTION_STRING: hub.connectionString, ...env } });
const publish = (hub, partitionId, count) => hub.publish('in', range(count).map(String), { partitionId });

it('prints each partition, and says which have no checkpoint or have lost events', async () => {
  const { hub, source } = await startHub({ hubs: { in: 4 } });
  const path = join(temporaryFolder(), 'checkpoints.json');
  for (const partitionId of ['0', '1']) publish(hub, partitionId, 5);
  const checkpoints = fileCheckpoints({ path });
  await collect(source({ checkpoints, stopWhenCaughtUp: true }).pipe(sendBatches(toMemory())));
  publish(hub, '0', 1200);
  publish(hub, '1', 10);
  publish(hub, '2', 7);
  hub.ageOut('in', { partitionId: '1', before: 12 });

  const { code, stdout, stderr } = await lag(hub, ['--checkpoint-file', path]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout.trimEnd().split('\n')).toEqual([
    'partition  checkpoint  last event    lag',
    '        0           4        1204  1,200',
    '        1           4          14      3  events expired unread',
    '        2           -           6      7  no checkpoint',
    '        3           -           -      0  no checkpoint',
    '    total                          1,210',
  ]);
  const other = await lag(hub, ['--checkpoint-file', path, '--consumer-group', 'typo']);
  expect(other.stderr).toContain('The group typo has no checkpoint');
});

it('reads blob checkpoints while their owner goes on undisturbed', async () => {
  const azurite = await startAzurite();
  onTestFinished(() => azurite.close());
  const container = await azurite.createContainer();
  const { hub, source } = await startHub();
  const records = source({ checkpoints: blobCheckpoints({ connectionString: azurite.connectionString, container }) });
  const events = watch(records.events);
  publish(hub, '0', 2);
  const run = watch(records);
  await until(() => run.outputs.length === 2);
  for (const record of run.outputs) record.ack();
  await until(() => records.snapshot().partitions[0].checkpoint?.sequenceNumber === 1);
  publish(hub, '0', 3);

  const env = { RXHUB_STORAGE_CONNECTION_STRING: azurite.connectionString };
  const { stdout } = await lag(hub, ['--checkpoint-container', container, '--json'], env);
  expect(JSON.parse(stdout)).toEqual({ partitionId: '0', checkpoint: 1, last: 4, lagEvents: 3 });
  expect(events.outputs.filter(({ type }) => type === 'lost' || type === 'retrying')).toEqual([]);
  run.subscription.unsubscribe();
});

it.each([
  [[], 2, 'Give --checkpoint-container'],
  [['--checkpoint-container', 'c'], 2, 'needs RXHUB_STORAGE_CONNECTION_STRING'],
  [['--checkpoint-file', 'x.json', '--event-hub', 'missing'], 1, 'missing'],
])('refuses %j', async (args, code, advice) => {
  const { hub } = await startHub();
  expect(await lag(hub, args)).toMatchObject({ code, stdout: '', stderr: expect.stringContaining(advice) });
});
