import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { blobCheckpoints, fileCheckpoints, sendBatches } from '../../src/index.js';
import { toMemory } from '../../src/testing/index.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { collect, range, watch } from '../helpers/pipeline.js';
import { temporaryFolder } from '../helpers/process.js';
import { until } from '../helpers/until.js';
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

it('gives each note as a code in JSON, with null for no sequence number and -1 for no event', async () => {
  const azurite = await startAzurite();
  onTestFinished(() => azurite.close());
  const container = await azurite.createContainer();
  const { hub } = await startHub({ hubs: { in: 5 } });
  for (const partitionId of ['0', '1', '2', '3']) publish(hub, partitionId, 5);
  hub.ageOut('in', { partitionId: '3', before: 3 });
  const stored = [
    { sequencenumber: '-1', offset: '-1' },
    { offset: '0' },
    { sequencenumber: '9', offset: '900' },
    { sequencenumber: '0', offset: '0' },
  ];
  for (const [id, metadata] of stored.entries()) {
    const blob = azurite.containerClient(container).getBlockBlobClient(`127.0.0.1/in/$default/checkpoint/${id}`);
    await blob.upload('', 0, { metadata });
  }

  const env = { RXHUB_STORAGE_CONNECTION_STRING: azurite.connectionString };
  const { stdout } = await lag(hub, ['--checkpoint-container', container, '--json'], env);
  const lines = stdout.trimEnd().split('\n');
  expect(lines.map((line) => JSON.parse(line))).toEqual([
    { partitionId: '0', checkpointSequenceNumber: -1, lastSequenceNumber: 4, lagEvents: 5 },
    { partitionId: '1', checkpointSequenceNumber: null, lastSequenceNumber: 4, lagEvents: 5, note: 'offset-only' },
    { partitionId: '2', checkpointSequenceNumber: 9, lastSequenceNumber: 4, lagEvents: 5, note: 'past-end' },
    { partitionId: '3', checkpointSequenceNumber: 0, lastSequenceNumber: 4, lagEvents: 2, note: 'expired' },
    { partitionId: '4', checkpointSequenceNumber: null, lastSequenceNumber: -1, lagEvents: 0, note: 'no-checkpoint' },
  ]);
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
  expect(JSON.parse(stdout)).toEqual({
    partitionId: '0',
    checkpointSequenceNumber: 1,
    lastSequenceNumber: 4,
    lagEvents: 3,
  });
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
