// What `rxhub run` says about how it went.
import { expect, test } from 'vitest';
import { project } from '../config/support.js';
import { rxhub, startRxhub } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { LIBRARY, linesOf, startHub } from './run-support.js';

const logOf = (stderr) => linesOf(stderr).flatMap((line) => (line.startsWith('{') ? JSON.parse(line) : []));
const stdout = { type: 'stdout' };

test('it ends with its totals, and warns of a condition and a key that matched nothing', async () => {
  const values = [{ level: 'Error' }, { level: 'Verbose' }, 'text'];
  const { path } = project({
    sources: { a: { type: 'values', values, steps: ['splitRecords', { groupByKey: '$.id' }] } },
    sinks: {
      some: { ...stdout, when: { fields: { '$.level': 'Error' } } },
      none: { ...stdout, when: { fields: { '$.levle': 'Error' } } },
    },
  });
  const { code, stderr } = await rxhub(['run', path]);
  const log = logOf(stderr);
  expect([code, log.at(-1)]).toMatchObject([
    0,
    { type: 'totals', read: 3, delivered: 1, dropped: 3, rejected: 1, queued: 0 },
  ]);
  expect(log.flatMap(({ type, msg }) => (type === 'noMatch' ? msg : [])).sort()).toEqual([
    expect.stringMatching(/^groupByKey: \$\.id matched nothing in 2 records/),
    expect.stringMatching(/^when of sink none: its condition dropped everything, 2 records/),
  ]);
});

test('it says where a dead letter is, and that a condition comes before the split', async () => {
  const steps = [{ drop: { contains: 'noise' } }, 'splitRecords'];
  const { path } = project({ sources: { a: { type: 'values', values: ['text'], steps } }, sinks: { stdout } });
  const { stderr } = await rxhub(['run', path]);
  expect(stderr).toMatch(/steps\[0]: judges whole events.*Its dead letter is in \S+\.ndjson/s);
});

test('a reader that leaves early is no failure', async () => {
  const { path } = project({ sources: { a: { type: 'values', values: [1] } }, sinks: { stdout } });
  const { child, ended } = startRxhub(['check', path, '--print']);
  child.stdout.destroy();
  expect(await ended).toMatchObject({ code: 0, stderr: '' });
});

test('it gives its totals after a failure too', async () => {
  const { path } = project({
    sources: { a: { type: 'values', values: ['text'], steps: ['splitRecords'], onReject: 'halt' } },
    sinks: { stdout },
  });
  const { code, stderr } = await rxhub(['run', path]);
  expect([code, logOf(stderr).at(-1)]).toMatchObject([1, { type: 'totals', read: 1, delivered: 0, abandoned: 1 }]);
});

test('a dead letter names the step or the sink as the config does', async () => {
  const module = `import { mapValue } from '${LIBRARY}'; export const parse = mapValue((record) => record.json());`;
  const { source, publish, hub } = await startHub(1);
  publish('no table');
  hub.publish('logs', ['no JSON']);
  const { path } = project(
    {
      modules: ['steps.mjs'],
      sources: { logs: { ...source, steps: ['parse'], deadLetter: stdout } },
      sinks: { table: { type: 'file', path: 'out.csv', encoding: 'csv' } },
    },
    { 'steps.mjs': module },
  );
  const run = await rxhub(['run', path, '--until-caught-up']);
  expect(
    logOf(run.stdout)
      .map(({ rejectedBy }) => rejectedBy)
      .sort(),
  ).toEqual(['parse', 'sink table']);
});

test('records that an earlier run left in a queue make it unready, before any event comes', async () => {
  const { hub, at, source, publish } = await startHub(1);
  const queued = { type: 'eventHubs', ...at('processed'), storeAndForward: {} };
  const { path } = project({ sources: { logs: source }, sinks: { queued, stdout } });
  publish({ n: 1 });
  const restore = hub.faults.throttle();
  expect(await rxhub(['run', path, '--until-caught-up'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Still queued: 1 record'),
  });

  const service = startRxhub(['run', path, '--metrics-port', 0]);
  const [url] = await until(() => service.stderr.match(/http:[^"]+/));
  const ask = async (route) => (await fetch(url + route)).text();
  const queuedBytes = async () => Number((await ask('/metrics')).match(/^rxhub_spool_size.* (\d+)$/m)?.[1]);
  await until(async () => /degraded.*bytes wait in/.test(await ask('/readyz')));
  expect(await queuedBytes()).toBeGreaterThan(0);
  restore();
  await until(async () => (await fetch(`${url}/readyz`)).ok);
  expect([await queuedBytes(), hub.count('processed')]).toEqual([0, 1]);
});
