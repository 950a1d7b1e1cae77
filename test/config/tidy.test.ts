import { expect, it } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { project } from './support.js';

const HUB = 'connectionString: "Endpoint=sb://127.0.0.1:9/;SharedAccessKeyName=a;SharedAccessKey=Yg==", eventHub: b';

async function load({ values = '[0]', step = 'addOrigin', sink = 'type: stdout', rule = 'type: lines' }) {
  const text = `version: 1
ruleSets: { own: [{ ${rule} }] }
sources: { a: { type: values, values: ${values}, steps: [${step}] } }
sinks: { b: { ${sink} } }`;
  return (await loadConfig(project(text).path)).config;
}

it.each(['1234567890123456789', '1.10', '01234', '1e400', '0x1F', 'True'])(
  'a condition has %s as it was typed, wherever it stands',
  async (typed) => {
    const when = `{ fields: { $.a: ${typed} }, properties: { ${typed}: ${typed} }, contains: ${typed} }`;
    const { sources, sinks, ruleSets } = await load({
      step: `{ drop: ${when} }`,
      sink: `type: stdout, when: ${when}`,
      rule: `type: lines, when: ${when}`,
    });
    const expected = { fields: { '$.a': typed }, properties: { [typed]: typed }, contains: typed };
    expect([sources.a.steps[0].drop, sinks.b.when, ruleSets.own[0].when]).toEqual([expected, expected, expected]);
  },
);

it.each([
  '{}',
  '{ fields: {} }',
  '{ properties: {} }',
  '{ fields: { $.a: null } }',
  '{ contains: a, fields: {} }',
  '{ contains: a, matches: null }',
  '{ fields: { $.a: 1, $.b: } }',
])('the condition %s is refused, wherever it stands', async (when) => {
  const places = [
    { step: `{ drop: ${when} }` },
    { sink: `type: stdout, when: ${when}` },
    { rule: `type: lines, when: ${when}` },
  ];
  for (const place of places) {
    await expect(load(place)).rejects.toMatchObject({ problems: [expect.stringMatching(/is empty|at least one of/)] });
  }
});

it('values keep their digits, and so do their names', async () => {
  const { sources } = await load({ values: '[{ 007: [-1234567890123456789, 1.50, 0, 0.1, 0x1F, 6.02e23, null] }]' });
  expect(sources.a.values).toEqual([{ '007': [-1234567890123456789n, 1.5, 0, 0.1, 31, 6.02e23, null] }]);
});

it('one value that stands for a list keeps its digits too', async () => {
  const { path } = project(`version: 1
sources: { a: { type: values, values: { n: 12345678901234567891 }, steps: { drop: { fields: { $.code: 007 } } } } }
sinks: { b: { type: stdout } }`);
  expect((await loadConfig(path)).config.sources.a).toMatchObject({
    values: [{ n: 12345678901234567891n }],
    steps: [{ drop: { fields: { '$.code': '007' } } }],
  });
});

it.each(['01234', '0.12345678901234567890', '1e-400', '1e400', '.nan'])(
  'a value or a property of %s, which would be sent as another, is refused',
  async (typed) => {
    const places = [{ values: `[{ a: ${typed} }]` }, { sink: `type: eventHubs, ${HUB}, properties: { a: ${typed} }` }];
    for (const place of places) {
      await expect(load(place)).rejects.toMatchObject({ problems: [expect.stringContaining('Put it in quotes')] });
    }
  },
);

it('a test of a field is read at any depth, with its values as they were typed', async () => {
  const { sinks } = await load({
    sink: `type: stdout, when: { not: { any: [{ fields: { $.a: [007, x], $.b: { gt: 12345678901234567891, exists: yes },
      $.c: { not: { contains: 1.10, ignoreCase: true } } } }] } }`,
  });
  const fields = {
    '$.a': ['007', 'x'],
    '$.b': { gt: '12345678901234567891', exists: true },
    '$.c': { not: { contains: '1.10', ignoreCase: true } },
  };
  expect(sinks.b.when).toEqual({ not: { any: [{ fields }] } });
});

it.each([
  ['{ fields: { $.a: { cidr: 10.0.0.0/33 } } }', 'fields.$.a.cidr: expected a network'],
  ['{ fields: { $.a: { cidr: [10.0.0.0/8, 10.0.0/8] } } }', 'fields.$.a.cidr[1]: expected a network'],
  ['{ not: { fields: { $.a: { matches: "(" } } } }', 'not.fields.$.a.matches: SyntaxError: Invalid regular expression'],
  ['{ fields: { $.a: { gt: yesterday } } }', 'fields.$.a.gt: expected a number, or a time'],
  ['{ fields: { $.a: { gt: 2025-02-30 } } }', 'fields.$.a.gt: expected a number, or a time'],
  ['{ fields: { $.a: { contain: x } } }', 'fields.$.a.contain: is not a setting here. Did you mean contains?'],
  ['{ fields: { $.a: { contains: "" } } }', 'fields.$.a.contains: is empty'],
  ['{ fields: { $.a: { ignoreCase: true } } }', 'fields.$.a: expected at least one of equals'],
  ['{ fields: { $.a: { gt: 1, lt: } } }', 'fields.$.a.lt: is empty'],
  ['{ fields: { $.a: [] } }', 'fields.$.a: is empty'],
  ['{ fields: { $.a: [{ gt: 1 }] } }', 'fields.$.a[0]: expected text'],
  ['{ any: [] }', 'any: is empty'],
  ['{ any: { fields: { $.a: 1, $.b: 2 } } }', 'any: expected a list'],
  ['{ all: [{ contains: a }, {}] }', 'all[1]: expected at least one of'],
  ['{ not: [{ contains: a }] }', 'not: expected settings'],
  ['{ not: { source: c, any: [{ fields: { a: 1 } }] } }', 'not.any[0].fields.a: not a path'],
])('the condition %s is refused with its line', async (when, problem) => {
  const problems = [expect.stringContaining(`pipeline.yaml:4: sinks.b.when.${problem}`)];
  await expect(load({ sink: `type: stdout, when: ${when}` })).rejects.toMatchObject({ problems });
});
