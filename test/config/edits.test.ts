import { createHmac } from 'node:crypto';
import { expect, it } from 'vitest';
import { DRY_BUILD } from '../../src/config/assembly/site.js';
import { buildSteps } from '../../src/config/assembly/steps.js';
import { loadConfig } from '../../src/config/load.js';
import { printConfig } from '../../src/config/print.js';
import { runStep } from '../records/run-step.js';
import { project } from './support.js';

const KEY = '00112233445566778899001122334455';

function load(...steps) {
  const list = steps.map((step) => `\n      - ${step}`).join('');
  const text = `version: 1\nsinks: { out: { type: stdout } }\nsources:\n  in:\n    type: stdin\n    steps:${list}`;
  return loadConfig(project(text).path);
}

async function run(record, ...steps) {
  const loaded = await load(...steps);
  return runStep([record], buildSteps(loaded.config.sources.in.steps, [], { ...loaded, ...DRY_BUILD }));
}

it('runs each edit', async () => {
  const { texts } = await run(
    '{"a":1.0,"b":2,"c":"x 42","user":"ann","noise":0}',
    'select: [$.a, $.b, $.c, $.user]',
    'remove: $.b',
    'rename: { $.a: $.n.a }',
    "mask: { path: $.c, pattern: '\\d+' }",
    `hash: { path: $.user, key: ${KEY} }`,
    'set: { $.env: prod }',
  );
  const user = createHmac('sha256', KEY).update('ann').digest('hex');
  expect(texts).toEqual([`{"n":{"a":1.0},"c":"x ***","user":"${user}","env":"prod"}`]);
});

it('sets paths and values as they were typed', async () => {
  const values = '$.durationMs: 5s, $.id: 12345678901234567890, $.v: [1.10, 1e400, "007", yes, true], $.none: null';
  const { texts } = await run('{}', `set: { ${values}, $.o: { maxBytes: 1KB, key: null, tls: { ca: /x } } }`);
  expect(texts).toEqual([
    '{"durationMs":"5s","id":12345678901234567890,"v":[1.10,1e400,"007","yes",true],"none":null,' +
      '"o":{"maxBytes":"1KB","key":null,"tls":{"ca":"/x"}}}',
  ]);
});

it("prints the paths, and neither the key nor set's values", async () => {
  const shown = printConfig(await load(`hash: { path: $.user, key: ${KEY} }`, 'set: { $.token: hunter2, $.n: 1 }'));
  expect(shown).toMatch(/path: \$\.user\s+key: "\[redacted\]"/);
  expect(shown).not.toMatch(/hunter2|112233/);
});

it.each([
  ['hash: { path: $.a, key: hunter2 }', 'hash.key: is too short'],
  ['hash: { path: $.a, key: }', 'hash.key: is empty'],
  ['mask: { path: $.a, pattern: "(" }', 'Invalid regular expression'],
  ['remove: [password]', 'is not a path'],
  ['remove: []', 'is empty'],
  ['remove:', 'remove'],
  ['set: { env: 1 }', 'set.env: is not a path'],
  ['rename: { $.a: , $.b: $.c }', 'rename.$.a: is empty'],
  ['groupByKey: $.a[*]', 'one value is needed'],
  ['keep: { fields: { "$.a[*]": 1 } }', 'one value is needed'],
])('refuses %s', async (step, problem) => {
  const { message } = await load(step).catch((error) => error);
  expect(message).toContain(problem);
  expect(message).not.toContain('hunter2');
});

it('notes a redaction that comes before the split', async () => {
  expect((await load('remove: $.a', 'splitRecords')).warnings).toEqual([
    expect.stringContaining('redacts whole events'),
  ]);
});
