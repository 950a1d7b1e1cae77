import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { printConfig } from '../../src/config/print.js';
import { linesOf, startHub } from '../cli/run-support.js';
import { rxhub, startRxhub } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { project } from './support.js';

const CONNECTION = 'Endpoint=sb://127.0.0.1:1/;SharedAccessKeyName=a;SharedAccessKey=b;UseDevelopmentEmulator=true';

const fileWith = (hubs, source = '', sink = '') =>
  project(`version: 1
sources:
  logs:
    type: eventHubs
    connectionString: ${CONNECTION}
    eventHub:
${hubs.map((hub) => `      - ${hub}`).join('\n')}
    ${source}
sinks:
  out: { type: stdout, ${sink} }
`).path;
const problemsOf = (path) =>
  loadConfig(path).then(
    () => [],
    ({ problems }) => problems.map((problem) => problem.slice(path.length)),
  );

test.each([
  ['a repeated hub', [['a', 'b', 'A']], ':9: sources.logs.eventHub[2]: is in the list already'],
  ['a bad name', [['a', 'b c']], ':8: sources.logs.eventHub[1]: is not the name of a hub'],
  ['a bad setting', [['a', 'b'], 'to: [nowhere]'], ':9: sources.logs.to[0]: there is no sink nowhere'],
  ['a bad step', [['a', 'b'], 'steps: [nothing]'], ':9: sources.logs.steps[0]'],
  ['state in a sink', [['a', 'b'], '', 'steps: [{ window: { name: w, size: 1m } }]'], 'both logs/a and logs/b'],
  ['a condition on its name', [['a', 'b'], '', 'when: { source: logs }'], 'Write a, b,'],
  ["a condition on one hub's source", [['a', 'b'], '', 'when: { source: logs/b }'], 'Write b.'],
])('%s is told once, at its line', async (_case, args, problem) => {
  expect(await problemsOf(fileWith(...args))).toEqual([expect.stringContaining(problem)]);
});

test('a stateful step warns that it keeps the hubs apart', async () => {
  const { warnings } = await loadConfig(fileWith(['a', 'b'], 'steps: [{ window: { name: w, size: 1m } }]'));
  expect(warnings).toEqual([expect.stringContaining('w keeps state for each hub apart')]);
});

test("a list's own budget is for all of its hubs, and what is printed loads again", async () => {
  const printed = printConfig(await loadConfig(fileWith(['a', 'b'], 'maxBufferBytes: 64MB')));
  const { config } = await loadConfig(project(printed.replace(/['"]\[redacted\]['"]/g, CONNECTION)).path);
  const half = { maxBufferBytes: 32 * 2 ** 20 };
  expect(config.sources).toMatchObject({ 'logs/a': { eventHub: 'a', ...half }, 'logs/b': { eventHub: 'b', ...half } });
});

test('growing, reordering and shrinking a list keeps checkpoints, state and dead letters', async () => {
  const { hub, source } = await startHub(1);
  const { path, write, read } = project('');
  const steps = ['splitRecords', { distinct: { name: 'once', by: '$.id', ttl: '1h' } }];
  async function run(eventHub, events) {
    for (const [name, bodies] of Object.entries(events)) hub.publish(name, bodies);
    const sources = { all: { ...source, eventHub, steps, clockMargin: '1ms' } };
    write('pipeline.yaml', { maxBufferBytes: '16MB', sources, sinks: { out: { type: 'stdout' } } });
    const { code, stdout, stderr } = await rxhub(['run', path, '--until-caught-up']);
    expect(code, stderr).toBe(0);
    const { read, bytesIn, bytesOut } = JSON.parse(linesOf(stderr).at(-1));
    return { read, bytesIn, bytesOut, out: linesOf(stdout).sort() };
  }
  const [one, two, three, cut] = ['{"id":1}', '{"id":2}', '{"id":3}', '{"records":[{"cut'];

  expect(await run('logs', { logs: [one, cut] })).toEqual({ read: 2, bytesIn: 25, bytesOut: 8, out: [one] });
  const grown = await run(['processed', 'logs'], { logs: [one, two, cut], processed: [three, cut] });
  expect(grown).toEqual({ read: 5, bytesIn: 58, bytesOut: 16, out: [two, three] });
  const [checked, state] = await Promise.all([
    rxhub(['check', path]),
    rxhub(['state', 'show', path, 'once', '--source', 'all/processed']),
  ]);
  expect(checked).toMatchObject({ code: 0, stdout: expect.stringMatching(/source all.processed.*source all.logs/s) });
  expect(linesOf(state.stdout)).toHaveLength(1);
  expect(await run(['logs'], { logs: [two, three] })).toMatchObject({ read: 2, out: [three] });
  const letters = linesOf(read('.rxhub/pipeline/all.dead-letters.ndjson')).map((line) => JSON.parse(line).origin.hub);
  expect(letters.sort()).toEqual(['logs', 'logs', 'processed']);
});

test('a redaction warns only of a path that no hub of the list has', async () => {
  const { hub, source } = await startHub(1);
  hub.publish('logs', ['{"a":1}']);
  hub.publish('processed', ['{"b":1}']);
  const steps = [{ remove: ['$.a', '$.b'] }, { remove: ['$.c'] }];
  const { path, write } = project('');
  const sources = { all: { ...source, eventHub: ['logs', 'processed'], steps } };
  write('pipeline.yaml', { sources, sinks: { out: { type: 'stdout' } } });
  const run = startRxhub(['run', path]);
  await until(() => linesOf(run.stdout).length === 2);
  run.child.kill('SIGTERM');
  const { stderr } = await run.ended;
  expect(new Set(stderr.match(/remove: .* matched nothing/g))).toEqual(new Set(['remove: $.c matched nothing']));
});
