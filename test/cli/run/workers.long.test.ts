import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { renameSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { project } from '../../config/support.js';
import { startAzurite } from '../../helpers/azurite.mjs';
import { rxhub, startRxhub } from '../../helpers/process.js';
import { until } from '../../helpers/until.js';
import { LIBRARY, linesOf, startHub } from '../run-support.js';

let azurite;
beforeAll(async () => {
  azurite = await startAzurite();
});
afterAll(() => azurite.close());

const blobs = async () => ({ connectionString: azurite.connectionString, container: await azurite.createContainer() });
const numbered = (from) => Array.from({ length: 400 }, (_, index) => ({ n: from + index, pad: 'x'.repeat(2000) }));
const numbersIn = (text) => new Set(linesOf(text).map((line) => JSON.parse(line).n));

it('shares partitions and the budget, restarts a dead worker, and prints whole lines', async () => {
  const { hub, at, publish } = await startHub(4);
  const { folder, write } = project('', {
    'pipeline.mjs': `import * as rx from '${LIBRARY}';
      import { existsSync, rmSync } from 'node:fs';
      export default ({ worker }) => {
        const source = rx.fromEventHubs({
          ...${JSON.stringify(at('logs'))}, startPosition: 'earliest', maxBufferBytes: 8e6, balanceIntervalMs: 200,
          checkpoints: rx.blobCheckpoints(${JSON.stringify(await blobs())}),
        });
        console.error('budget of', worker, source.snapshot().maxBufferBytes);
        const die = () => {
          if (worker === 2 && existsSync('die')) { rmSync('die'); process.exit(3); }
          return true;
        };
        return source.pipe(rx.filterValue(die), rx.sendBatches(rx.toStdout()));
      };`,
  });
  const run = startRxhub(['run', 'pipeline.mjs', '--workers', 2], { cwd: folder });
  await until(() => /"worker":2.*"type":"reading"/.test(run.stderr) && hub.readers().length === 4);
  write('die', '');
  let count = 0;
  for (; !run.stderr.includes('Worker 2 died'); count += 400) {
    publish(...numbered(count));
    await until(() => run.stderr.includes('Worker 2 died') || run.stdout.includes(`"n":${count + 399},`));
  }
  await until(() => run.stdout.endsWith('\n') && numbersIn(run.stdout).size === count);
  await until(() => run.stderr.match(/budget of 2 4000000/g)?.length === 2);
  run.child.kill('SIGTERM');
  expect((await run.ended).code).toBe(0);
});

it('gives each worker of a config its own files, and ends when all have caught up', async () => {
  const { source, publish } = await startHub(4);
  const logs = { ...source, balanceInterval: '200ms', checkpoints: { type: 'blob', ...(await blobs()) } };
  const { path, read } = project({
    workers: 2,
    sources: { logs },
    sinks: { out: { type: 'file', path: 'out.ndjson' } },
  });
  publish(...numbered(0));
  expect((await rxhub(['run', path, '--until-caught-up'])).code).toBe(0);
  expect(numbersIn(read('out.ndjson') + read('out.worker-2.ndjson')).size).toBe(400);
});

it.each([{ type: 'stdout' }, { type: 'file', path: '/dev/stdout' }])(
  'loses nothing when the file behind %j fills up',
  async (out) => {
    const { source, publish } = await startHub(2);
    const logs = {
      ...source,
      balanceInterval: '200ms',
      ownershipExpiry: '2s',
      checkpoints: { type: 'blob', ...(await blobs()) },
    };
    const { path, folder, read } = project({ workers: 2, sources: { logs }, sinks: { out } });
    publish(...numbered(0).slice(0, 20));
    const app = new URL('../../../dist/app.js', import.meta.url).pathname;
    const runWithin = async (blocks) => {
      const script = `ulimit -f ${blocks}; exec "$@" --until-caught-up >> out`;
      const child = spawn('sh', ['-c', script, 'sh', process.execPath, app, 'run', path], {
        cwd: folder,
        stdio: 'ignore',
      });
      return (await once(child, 'exit'))[0];
    };
    expect([await runWithin(1), await runWithin('unlimited')]).toEqual([1, 0]);
    const [torn, ...lines] = linesOf(read('out'));
    expect([torn.length, numbersIn(lines.join('\n')).size]).toEqual([512, 20]);
  },
);

it('starts a worker for each core at most, and serves the metrics of all', async () => {
  const { source, publish } = await startHub(4);
  const logs = { ...source, balanceInterval: '200ms', checkpoints: { type: 'blob', ...(await blobs()) } };
  const { path } = project({ sources: { logs }, sinks: { out: { type: 'stdout' } } });
  const cores = availableParallelism();
  const run = startRxhub(['run', path, '--workers', cores + 1, '--cap-workers', '--metrics-port', 0]);
  const [url] = await until(() => /http:\/\/127\.0\.0\.1:\d+/.exec(run.stderr));
  const valuesOf = async (name) => {
    const text = await (await fetch(`${url}/metrics`)).text();
    return [...text.matchAll(new RegExp(`^${name}\\{.* (\\d+)$`, 'gm'))].map(([, value]) => Number(value));
  };
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  publish(...numbered(0));
  await until(async () => sum(await valuesOf('rxhub_records_delivered_total')) >= 400);
  await until(async () => (await valuesOf('rxhub_buffer_limit')).length === cores);
  expect(await valuesOf('rxhub_buffer_limit')).toEqual(Array(cores).fill(Math.ceil(2 ** 27 / cores)));
  run.child.kill('SIGTERM');
  expect((await run.ended).code).toBe(0);
});

it('ends the run when a worker halts, and restarts none', async () => {
  const { hub, source } = await startHub(4);
  const checkpoints = { type: 'blob', ...(await blobs()) };
  const logs = { ...source, balanceInterval: '200ms', checkpoints, onReject: 'halt', steps: ['splitRecords'] };
  const { path } = project({ workers: 2, sources: { logs }, sinks: { out: { type: 'stdout' } } });
  hub.publish('logs', ['{"records":[{"a":tru}]}']);
  expect(await rxhub(['run', path])).toMatchObject({ code: 1, stderr: expect.not.stringContaining('restarts') });
});

it('keeps a worker while its disk queue holds records', async () => {
  const { hub, at, source, publish } = await startHub();
  const { folder, path } = project({
    sources: { logs: { ...source, balanceInterval: '200ms', checkpoints: { type: 'blob', ...(await blobs()) } } },
    sinks: { out: { type: 'eventHubs', ...at('processed'), storeAndForward: { path: 'queue' } } },
  });
  const run = () => rxhub(['run', path, '--until-caught-up']);
  publish(1);
  const restore = hub.faults.throttle();
  await run();
  restore();
  renameSync(join(folder, 'queue'), join(folder, 'queue.worker-2'));
  expect((await run()).stderr).toContain('Starting 2 workers, not 1');
  expect(hub.count('processed')).toBe(1);
  expect((await run()).stderr).not.toContain('Starting 2 workers');
});

it("has a file's own field names in each worker's log, and in the last error", async () => {
  const { at } = await startHub();
  const { connectionString, container } = await blobs();
  const properties = {
    client_connection_string: at('logs').connectionString,
    event_hub: 'absent',
    container_connection_string: connectionString,
    container_name: container,
    workers: 2,
    reuse: false,
  };
  const { path } = project(JSON.stringify([{ id: 1, name: 'kiln', type: 'eventhubs', properties }]));
  const { stderr } = await rxhub(['run', path, '--until-caught-up']);
  expect(stderr).toMatch(/"worker":2.*Correct event_hub,/);
  expect(linesOf(stderr).at(-1)).toMatch(/^rxhub: .*Correct event_hub,/);
});

it('refuses workers that could not share', async () => {
  const { at } = await startHub();
  const module = `import { fromEventHubs } from '${LIBRARY}'; export default fromEventHubs(${JSON.stringify(at('logs'))});`;
  const run = await rxhub(['run', 'a.mjs', '--workers', 2], { cwd: project('', { 'a.mjs': module }).folder });
  expect(run).toMatchObject({ code: 2, stderr: expect.stringContaining('needs blob checkpoints') });
});

it("refuses the SDK's own Prometheus server, whose port workers cannot share", async () => {
  const cwd = project('', { 'a.mjs': '' }).folder;
  const run = await rxhub(['run', 'a.mjs', '--workers', 2], { cwd, env: { OTEL_METRICS_EXPORTER: 'prometheus' } });
  expect(run).toMatchObject({ code: 2, stderr: expect.stringContaining('--metrics-port') });
});

/** Prints each key's count so far, and says on stderr what its worker's budget came to be. */
function counter(options, checkpoints) {
  const module = `import * as rx from '${LIBRARY}';
    export default () => {
      const settings = { ...${JSON.stringify(options)}, maxBufferBytes: 8e6, balanceIntervalMs: 200, clockMarginMs: 50 };
      const source = rx.fromEventHubs({ ...settings, checkpoints: ${checkpoints} });
      source.events.subscribe(() => console.error('budget:', source.snapshot().maxBufferBytes));
      const onRecord = (count, record, { key, emit }) => (emit({ key, count: count + 1 }), count + 1);
      const counting = rx.actor({ name: 'count', initial: () => 0, onRecord });
      return source.pipe(rx.groupByKey('$.key'), counting, rx.sendBatches(rx.toStdout()));
    };`;
  const cwd = project('', { 'a.mjs': module }).folder;
  return () => rxhub(['run', 'a.mjs', '--workers', 2, '--until-caught-up'], { cwd });
}

const inBlobs = async () => `rx.blobCheckpoints(${JSON.stringify(await blobs())})`;
const inFile = () => "rx.fileCheckpoints({ path: 'checkpoints.json' })";
const countsIn = (text) => linesOf(text).map((line) => JSON.parse(line).count);

it.each([
  ['blob', inBlobs],
  ['file', inFile],
])('leaves state in hub scope to one worker, with all the budget and %s checkpoints', async (_, store) => {
  const { at, publish } = await startHub(4);
  const run = counter(at('logs'), await store());
  for (const before of [0, 4]) {
    publish(...Array(4).fill({ key: 'a' }));
    const { code, stdout, stderr } = await run();
    expect([code, countsIn(stdout)], stderr).toEqual([0, [1, 2, 3, 4].map((count) => before + count)]);
    expect(stderr.match(/only one of 2 workers reads it.*stateScope: partition/g)).toHaveLength(1);
    expect(stderr).toContain('budget: 8000000');
  }
});

it('shares state in partition scope, and its limit', async () => {
  const { hub, at } = await startHub(4);
  const options = { ...at('logs'), stateScope: 'partition' };
  const run = counter(options, await inBlobs());
  for (const count of [1, 2]) {
    for (const partitionId of '0123') hub.publish('logs', ['{"key":"a"}'], { partitionId });
    const { code, stdout, stderr } = await run();
    expect([code, countsIn(stdout)], stderr).toEqual([0, Array(4).fill(count)]);
    expect(stderr).toContain('budget: 4000000');
  }
  expect(await counter(options, inFile())()).toMatchObject({ code: 2, stderr: expect.stringContaining('needs blob') });
  const { code, stderr } = await counter({ ...options, maxStateBytes: 20 }, await inBlobs())();
  expect([code, stderr]).toEqual([1, expect.stringMatching(/maxStateBytes, which is 10\./)]);
  expect(stderr).not.toContain('restarts');
});

it("runs a config's state in hub scope on one worker, and stays ready while the others share its second source", async () => {
  const { at, source, publish } = await startHub();
  const logs = { ...source, clockMargin: '50ms', steps: [{ distinct: { name: 'once', by: '$.n', ttl: '1h' } }] };
  const other = { type: 'eventHubs', ...at('processed'), checkpoints: { type: 'blob', ...(await blobs()) } };
  const { path } = project({ workers: 2, sources: { logs, other }, sinks: { out: { type: 'stdout' } } });
  const run = startRxhub(['run', path, '--metrics-port', 0]);
  const [url] = await until(() => /http:\/\/127\.0\.0\.1:\d+/.exec(run.stderr));
  publish({ n: 1 }, { n: 1 }, { n: 2 });
  await until(() => run.stdout.includes('"n":2') && /"worker":2.*"type":"reading"/.test(run.stderr));
  await until(async () => (await fetch(`${url}/readyz`)).ok);
  run.child.kill('SIGTERM');
  const { code, stdout, stderr } = await run.ended;
  expect([code, linesOf(stdout).toSorted()]).toEqual([0, ['{"n":1}', '{"n":2}']]);
  expect(stderr).toContain('only one of 2 workers reads it');
});
