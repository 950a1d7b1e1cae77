import { EventHubConsumerClient } from '@azure/event-hubs';
import { BlobCheckpointStore } from '@azure/eventhubs-checkpointstore-blob';
import { expect, it, onTestFinished } from 'vitest';
import { project } from '../config/support.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { range } from '../helpers/pipeline.js';
import { startRxhub } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { rxhubInProcess as rxhub } from './in-process.js';
import { linesOf, startHub } from './run-support.js';

const at = (minute) => new Date(Date.UTC(2025, 5, 3, 9, minute));

/** An event a minute, in two of three partitions. */
async function setUp(settings = {}) {
  const { hub, source } = await startHub(3);
  for (const n of range(10)) hub.publish('logs', [`{"n":${n}}`], { partitionId: String(n % 2), enqueuedTime: at(n) });
  const { path } = project({ sources: { logs: { ...source, ...settings } }, sinks: { out: { type: 'stdout' } } });
  const run = async () => {
    const { stdout } = await rxhub(['run', path, '--until-caught-up']);
    return linesOf(stdout)
      .map((line) => JSON.parse(line).n)
      .sort();
  };
  return { hub, source, path, run, checkpoints: (...flags) => rxhub(['checkpoints', path, ...flags]) };
}

it('prints the change, and makes it only with --yes', async () => {
  const { run, checkpoints } = await setUp();
  await run();
  const preview = await checkpoints('--to', at(7).toISOString());
  expect(preview).toMatchObject({ code: 2, stderr: expect.stringContaining('Give --yes') });
  expect(linesOf(preview.stdout)).toEqual([
    'partition  next event  becomes  lag  becomes',
    '        0           5        4    0        1',
    '        1           5        3    0        2',
    '        2           -        0    0        0',
  ]);
  expect(await run()).toEqual([]);
  for (const [flags, read] of [
    [[at(7).toISOString()], [7, 8, 9]],
    [['Earliest'], range(10)],
    [
      [3, '--partition', 0],
      [6, 8],
    ],
  ]) {
    expect(await checkpoints('--yes', '--to', ...flags)).toMatchObject({ code: 0 });
    expect(await run()).toEqual(read);
  }
  await checkpoints('--yes', '--to', 'earliest');
  expect(JSON.parse(linesOf((await checkpoints('--json')).stdout)[0])).toMatchObject({ source: 'logs', lagEvents: 5 });
  await checkpoints('--yes', '--to', 'latest');
  expect(await run()).toEqual([]);
});

it.each([
  [['--to', 3], 'needs --partition'],
  [['--to', 6, '--partition', 0], 'from 0 to 5'],
  [['--to', 'latest', '--partition', 3], 'no partition 3'],
  [['--to', '2999-01-01T00:00Z'], 'in the future'],
  [['--to', '2025-06-03 09:00'], 'with its zone'],
  [['--to', 'latest', '--consumer-group', 'other'], 'Leave out the file'],
  [[], 'need --to'],
])('refuses %j', async (flags, message) => {
  const { checkpoints } = await setUp();
  expect(await checkpoints('--yes', ...flags)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

it('moves every hub of a list by its name, or none', async () => {
  const { hub, run, checkpoints } = await setUp({ eventHub: ['logs', 'processed'] });
  hub.publish('processed', ['{"n":0}'], { enqueuedTime: at(9) });
  await run();
  const rewind = ['--yes', '--to', at(8).toISOString()];
  expect((await checkpoints(...rewind, '--partition', 0)).stderr).toContain('one of: logs/logs, logs/processed.');
  expect(await checkpoints(...rewind, '--source', 'logs', '--partition', 0)).toMatchObject({ code: 2 });
  expect(await run()).toEqual([]);
  expect(await checkpoints(...rewind, '--source', 'logs')).toMatchObject({ code: 0 });
  expect(await run()).toEqual([0, 8, 9]);
  await checkpoints(...rewind, '--source', 'logs/processed');
  expect(await run()).toEqual([0]);
  await checkpoints(...rewind);
  expect(await run()).toEqual([0, 8, 9]);
});

it('moves no second source unasked', async () => {
  const { source } = await startHub(1);
  const sources = { one: source, other: { ...source, eventHub: 'processed' } };
  const { path } = project({ sources, sinks: { out: { type: 'stdout' } } });
  const refused = await rxhub(['checkpoints', path, '--yes', '--to', 'earliest']);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('one of: one, other.') });
});

it('finds the event before a gap that compaction has left', async () => {
  const { hub, source } = await startHub(1);
  for (const [n, partitionKey] of [...'abcccccd'].entries())
    hub.publish('logs', [`${n}`], { partitionKey, enqueuedTime: at(n) });
  hub.compact('logs');
  const { path } = project({ sources: { logs: source }, sinks: { out: { type: 'stdout' } } });
  await rxhub(['checkpoints', path, '--yes', '--to', at(4).toISOString()]);
  expect((await rxhub(['run', path, '--until-caught-up'])).stdout).toBe('6\n7\n');
});

it('refuses while a reader has the file, and not once that is killed', async () => {
  const { path, checkpoints } = await setUp();
  const live = startRxhub(['run', path]);
  onTestFinished(() => void live.child.kill('SIGKILL'));
  await until(() => linesOf(live.stdout).length === 10);
  expect(await checkpoints('--yes', '--to', 'earliest')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('is being read'),
  });
  live.child.kill('SIGKILL');
  await live.ended;
  expect(await checkpoints('--yes', '--to', 'earliest')).toMatchObject({ code: 0 });
});

it('sees a reader that began while another had the file', async () => {
  const { path, checkpoints } = await setUp({ balanceInterval: '50ms', deadLetter: { type: 'none' } });
  const start = () => {
    const reader = startRxhub(['run', path]);
    onTestFinished(() => void reader.child.kill('SIGKILL'));
    return until(() => reader.stderr.includes('Reading 3 partitions')).then(() => reader);
  };
  const first = await start();
  await until(async () => /total +0/.test((await checkpoints()).stdout));
  await start();
  first.child.kill('SIGKILL');
  await first.ended;
  await until(async () => (await checkpoints('--to', 'earliest')).stderr.includes('is being read'));
});

it('moves a group with state only with --drop-state', async () => {
  const steps = [{ distinct: { name: 'once', by: '$.n', ttl: '9999d' } }];
  const { run, checkpoints } = await setUp({ clockMargin: '50ms', steps });
  await run();
  const flags = ['--yes', '--to', at(8).toISOString()];
  expect(await checkpoints(...flags)).toMatchObject({ code: 1, stderr: expect.stringContaining('Give --drop-state') });
  expect(await run()).toEqual([]);
  expect(await checkpoints(...flags, '--drop-state')).toMatchObject({ code: 0 });
  expect(await run()).toEqual([8, 9]);
});

it('finishes a move that was cut short, writes blobs that a stock processor resumes from, and refuses under one', async () => {
  const azurite = await startAzurite();
  onTestFinished(() => azurite.close());
  const container = await azurite.createContainer();
  const { hub } = await setUp();
  const blobs = azurite.containerClient(container);
  const leftClaim = blobs.getBlockBlobClient('127.0.0.1/logs/$default/ownership/0');
  await leftClaim.upload('', 0, { metadata: { ownerid: 'rxhub-checkpoints' } });
  const env = {
    RXHUB_CONNECTION_STRING: hub.connectionStringFor({ keyName: 'all' }),
    RXHUB_STORAGE_CONNECTION_STRING: azurite.connectionString,
  };
  const move = (to) =>
    rxhub(['checkpoints', '--event-hub', 'logs', '--checkpoint-container', container, '--yes', '--to', to], { env });
  expect(await move(at(7).toISOString())).toMatchObject({ code: 0 });

  const options = { loadBalancingOptions: { strategy: 'greedy' } };
  const stock = new EventHubConsumerClient(
    '$Default',
    env.RXHUB_CONNECTION_STRING,
    'logs',
    new BlobCheckpointStore(blobs),
    options,
  );
  onTestFinished(() => stock.close());
  const read = [];
  stock.subscribe({
    processEvents: async (events) => void read.push(...events.map(({ body }) => body.n)),
    processError: async () => {},
  });
  await until(() => read.includes(8) && read.includes(9));
  expect(read.sort()).toEqual([7, 8, 9]);
  expect(await move('latest')).toMatchObject({ code: 1, stderr: expect.stringContaining('is being read') });
});
