import { lastValueFrom } from 'rxjs';
import { beforeEach, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { transformRows } from '../../../../src/config/dialects/kestra/transform.js';
import { fromValues } from '../../../../src/sources/from-values.js';
import { rxhub } from '../../../helpers/process.js';
import { beginningWith, bodiesOf, load, problemsOf, run, save, setEnv, startHub, UNDIALLED } from '../support.js';

beforeEach(() => setEnv(UNDIALLED));

const csv = (options = {}) => ({ type: 'io.kestra.plugin.serdes.csv.CsvToIon', from: 'pots.csv', ...options });
const js = (script, options = {}) => ({ type: 'io.kestra.plugin.graalvm.js.FileTransform', script, ...options });
const AS_BODY = js('row = { body: row }');
const PRODUCE = {
  type: 'io.kestra.plugin.azure.eventhubs.Produce',
  eventHubName: 'notes',
  connectionString: '$env{HUB}',
};

/** Each task reads the one before it, and a Produce comes last. */
const flow = (...tasks) =>
  stringify({
    tasks: [...tasks, PRODUCE].map((task, i) => ({ id: `t${i}`, from: `{{ outputs.t${i - 1}.uri }}`, ...task })),
  });

async function sent(tasks, files, inputs = {}) {
  const hub = await startHub();
  await run(save(flow(...tasks), files), { inputs });
  return bodiesOf(hub, 'notes');
}

const problemIn = async (...tasks) => (await problemsOf(flow(...tasks))).map((line) => line.replace(/^\d+: /, ''));

test.each([
  [{}, 'pot,cone\nmug,06\n', ['{"pot":"mug","cone":"06"}']],
  [{ fieldSeparator: '#' }, 'pot#cone\nmug#6,5\n', ['{"pot":"mug","cone":"6,5"}']],
  [{ charset: 'ISO-8859-1' }, Buffer.from('pot\ncafé\n', 'latin1'), ['{"pot":"café"}']],
  [{ skipRows: 1 }, 'pot,cone\nmug,6\njug,9\n', ['{"pot":"jug","cone":"9"}']],
  [{ header: false, skipRows: 1 }, 'Pots\nmug,6\njug,\n', ['["mug","6"]', '["jug",""]']],
  [{ rxhub: { csv: { skipLines: 1 } } }, 'a,b\npot,cone\nmug,6\n', ['{"pot":"mug","cone":"6"}']],
])('CsvToIon with %j', async (options, text, bodies) => {
  expect(await sent([csv(options), AS_BODY], { 'pots.csv': text })).toEqual(bodies);
});

test.each([
  ['row.body = row.pot', ['mug', 'jug']],
  ['row.body = row.POT', ['mug', 'jug']],
  ['row.Pot = row.pot; delete row.pot; row = { body: row }', ['{"Pot":"mug"}', '{"Pot":"jug"}']],
  ['row = row.pot == "mug" ? null : { body: row.pot } // only jugs', ['jug']],
  ['row.body = row.pot; if (row.pot == "mug") rows = [row, null, { body: "lid" }]', ['mug', 'lid', 'jug']],
  [`const rows = row.pot == "mug" ? [] : [{ body: \`\${row.pot}!\` }]`, ['jug!']],
  ['"use strict"; var row = { body: row.pot }; rows = [row]', ['mug', 'jug']],
  ['if (row.pot == "mug") seen = 1; row.body = typeof seen', ['number', 'undefined']],
  ['row.body = new Map([[row.pot, row instanceof Object]])', ['{"mug":true}', '{"jug":true}']],
])('runs the script %s', async (script, bodies) => {
  expect(await sent([csv(), js(script)], { 'pots.csv': 'pot\nmug\njug\n' })).toEqual(bodies);
});

test.each(['pots.ion', 'pots.ndjson', '[{"n": 9007199254740993}]', [{ n: '9007199254740993' }]])(
  'chains transforms on %j',
  async (from) => {
    const files = { 'pots.ion': '{n:9007199254740993}', 'pots.ndjson': '{"n":9007199254740993}\n' };
    const tasks = [js('rows = [row.n, "x"]', { from }), js('row = { body: row + "!" }')];
    expect(await sent(tasks, files)).toEqual(['9007199254740993!', 'x!']);
  },
);

test('keeps the text of inputs and rows as text', async () => {
  const text = "'; throw 1; // {{ inputs.glaze }} $env{HUB}";
  const tasks = [csv(), js('row.body = row.pot + inputs.glaze')];
  expect(await sent(tasks, { 'pots.csv': `pot\n"${text}"\n` }, { glaze: text })).toEqual([text + text]);
});

test('at a throw, has sent just the rows before it, and can resume from there', async () => {
  const hub = await startHub();
  const pots = Array.from({ length: 3000 }, (_, i) => `pot${i + 1}`);
  const files = { 'pots.csv': `pot\n${pots.join('\n')}` };
  const script = 'row.body = row.pot\nif (row.pot == "pot2500") throw new Error("cracked " + row.pot)';
  const { message } = await run(save(flow(csv(), js(script), js('row.ok = true')), files)).catch((error) => error);
  expect(message).toContain('(FileTransform "t1"): The script failed on row 2500 (line 2501 of the file), at line 2');
  expect(message).toContain('cracked …');
  expect(bodiesOf(hub, 'notes')).toEqual(pots.slice(0, 2499));
  await run(save(flow(csv({ skipRows: 2499 }), js('row.body = row.pot')), files));
  expect(bodiesOf(hub, 'notes')).toEqual(pots);
});

test.each([
  ['while (true);', 'row 1. It was stopped after 0.05 s'],
  ['row = { toJSON() { while (true); } }', 'row 1. It was stopped after 0.05 s'],
])('stops %s', async (code, message) => {
  const rows = fromValues([{}], { onReject: 'halt' }).pipe(transformRows({ task: 't', code, inputs: {}, limitMs: 50 }));
  await expect(lastValueFrom(rows)).rejects.toThrow(message);
});

test.each([
  ['rows = row', 'not a list'],
  ['row.body = Number(row.pot)', 'NaN has no JSON form'],
  ['throw undefined', 'row 1 (line 2 of the file)'],
])('fails on %s', async (script, message) => {
  await expect(sent([csv(), js(script)], { 'pots.csv': 'pot\nmug\n' })).rejects.toThrow(message);
});

test("logs for the script, warns once of a missing field, and prints each task's step", async () => {
  await startHub();
  const path = save(flow(csv(), js('logger.info("{} of {}", row, 1); row.body = [row.glaze]')), {
    'pots.csv': 'pot\nmug\njug\n',
  });
  const env = { HUB: process.env.HUB };
  const { stderr } = await rxhub(['run', path], { env });
  expect(stderr).toContain("t1: { pot: 'mug' } of 1");
  expect(stderr.match(/t1: the script reads the field \W+glaze/g)).toHaveLength(1);
  expect((await rxhub(['check', path, '--print'], { env })).stdout).toContain('- FileTransform "t1"');
});

test.each([
  [js('row.a = "{{ inputs.a }}"'), 'tasks[1].script: {{ inputs.a }} is not evaluated in a script'],
  [js('Java.type("java.io.File")'), 'tasks[1].script: Java.type needs Java'],
  [js('\nrow = ;'), "tasks[1].script: is not JavaScript that Node can run: Unexpected token ';', at line 2"],
  [js('return row'), 'tasks[1].script: is not JavaScript'],
  [js(undefined), 'tasks[1].script: is missing'],
  [js('row', { from: '{{ outputs.t2.uri }}' }), 'tasks[1].from: no CsvToIon or FileTransform task t2 runs before'],
  [js('row', { from: '[{' }), 'tasks[1].from: '],
  [js('row', { type: 'io.kestra.plugin.graalvm.python.FileTransform' }), 'tasks[1].type: rxhub does not run'],
  [csv({ textDelimiter: "'" }), 'tasks[1].textDelimiter: rxhub reads only'],
  [csv({ onBadLines: 'SKIP' }), 'tasks[1].onBadLines: is not a field'],
  [csv({ from: '{{ outputs.t0.uri }}' }), 'tasks[1].from: expected a CSV file'],
])('refuses a task (%#)', async (task, problem) => {
  expect(await problemIn(csv(), task)).toEqual(beginningWith(problem));
});

test('warns of what has no effect', async () => {
  const { warnings } = await load(flow(csv(), csv({ skipEmptyRows: false }), js('row', { concurrent: 4 })));
  expect(warnings.join()).toMatch(
    /tasks\[0\].id: no task reads.*skipEmptyRows: has no effect.*concurrent: has no effect/,
  );
});
