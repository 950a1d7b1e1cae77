import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { aggregatesOf } from '../../src/config/aggregates.js';
import { loadConfig } from '../../src/config/load.js';
import { printConfig } from '../../src/config/print.js';
import { project } from './support.js';

const connectionString = 'Endpoint=sb://127.0.0.1:9/;SharedAccessKeyName=a;SharedAccessKey=Yg==';
const hub = { type: 'eventHubs', connectionString, eventHub: 'logs' };
const stdout = { type: 'stdout' };
const once = { distinct: { name: 'once', by: '$.id', ttl: '10m' } };
const window = (settings) => ({ window: { name: 'counts', size: '1m', ...settings } });

const load = (config) => loadConfig(project(config).path);
const reading = (source, rest = {}) => ({ sources: { a: { ...hub, ...source } }, sinks: { b: stdout }, ...rest });
const aggregating = (it) => reading({ steps: [window({ aggregates: { it } })] });

it("a source's state settings and its stateful steps are printed as they were written", async () => {
  const source = {
    stateScope: 'partition',
    maxStateBytes: '1GB',
    clockMargin: '5s',
    stateStore: { type: 'file', path: 'state.json' },
    steps: [
      once,
      window({ hop: '10s', time: '$.time', maxLateness: 0, aggregates: { n: 'count', w: { sum: '$.w' } } }),
    ],
  };
  expect(parse(printConfig(await load(reading({ ...source, protocol: 'kafka' })))).sources.a).toMatchObject(source);
});

it.each([
  ['count()', ['count', 'COUNT(*)', 'count()', { count: '*' }, { count: true }]],
  ['mean($.a)', [{ mean: '$.a' }, { avg: '$.a' }, 'mean($.a)', 'Average $.a']],
  ['distinct($["a)"])', [{ distinctCount: '$["a)"]' }, 'count_distinct($["a)"])', 'distinct count $["a)"]']],
])('%s has several spellings', async (meant, spellings) => {
  for (const spelling of spellings) {
    const { config } = await load(aggregating(spelling));
    expect(aggregatesOf(config.sources.a.steps[0].window.aggregates).text).toBe(`it: ${meant}`);
  }
});

describe('is refused at load', () => {
  it.each([
    ['aggregates.it: is not one of the aggregates. Did you mean sum?', aggregating({ summ: '$.a' })],
    ['aggregates.it: needs a path', aggregating('sum')],
    ['aggregates.it: sum is not given a path', aggregating({ sum: 'watts' })],
    ['aggregates.it: expected one aggregate', aggregating({ min: '$.a', max: '$.a' })],
    ['aggregates.it: expected', aggregating(null)],
    ['window.aggregates: is empty', reading({ steps: [window({ aggregates: {} })] })],
    ['window.size: expected a duration with its unit', reading({ steps: [window({ size: 60 })] })],
    ['window.maxLateness', reading({ steps: [window({ time: '$.time' })] })],
    ['window.size: give either it, or gap', reading({ steps: [window({ gap: '1m' })] })],
    ['window.hop: needs a size', reading({ steps: [window({ hop: '2m' })] })],
    ['distinct.ttl: is missing', reading({ steps: [{ distinct: { name: 'once', by: '$.id' } }] })],
    [
      'sinks.b.steps[0].window.name: is also the name of sources.a.steps.0.distinct',
      reading({ steps: [once] }, { sinks: { b: { ...stdout, steps: [window({ name: 'once' })] } } }),
    ],
    [
      'steps.x[0].distinct.name: the records of a come to this step twice',
      reading({}, { steps: { x: [once] }, sinks: { b: { ...stdout, steps: ['x'] }, c: { ...stdout, steps: ['x'] } } }),
    ],
    [
      'sinks.b.steps: once keeps state, and so cannot take the records of both a and c',
      { sources: { a: hub, c: { ...hub, eventHub: 'more' } }, sinks: { b: { ...stdout, steps: [once] } } },
    ],
    [
      'sources.a.stateStore: is missing. once keeps state, which Kafka has no place for. Write stateStore: {',
      reading({ protocol: 'kafka', steps: ['x'] }, { steps: { x: [{ use: 'y' }], y: [once] } }),
    ],
    ['stateStore.url: expected an address', reading({ stateStore: { type: 'blob', url: 'a' } })],
    [
      'the same file as sources.a.stateStore.path',
      reading({ stateStore: { type: 'file', path: 'x' } }, { sinks: { b: { type: 'file', path: 'x' } } }),
    ],
  ])('%s', async (problem, config) => {
    await expect(load(config)).rejects.toMatchObject({ problems: [expect.stringContaining(problem)] });
  });
});

it('two sources may each have a step of one name, and Kafka needs no store without one', async () => {
  const sources = {
    a: { ...hub, steps: ['x'] },
    c: { ...hub, eventHub: 'more', steps: ['x'] },
    d: { ...hub, protocol: 'kafka' },
  };
  expect((await load({ steps: { x: [once] }, sources, sinks: { b: stdout } })).warnings).toEqual([]);
});

describe("a condition on a window's results", () => {
  const counts = window({ aggregates: { failures: 'count', 'the last': { last: '$' } } });
  const on = (path) => ({ fields: { [path]: { gte: 10 } } });
  const warningsOf = async (config) => (await load(config)).warnings;

  it.each([
    ['sources.a.steps[2].keep', reading({ steps: [counts, once, { keep: on('$.failures') }] })],
    [
      'steps.alarm[0].drop.not',
      reading({ steps: [counts, 'alarm'] }, { steps: { alarm: [{ drop: { not: on('$.value.count') } }] } }),
    ],
    ['sinks.b.when', reading({ steps: [counts] }, { sinks: { b: { ...stdout, when: on('$.user') } } })],
  ])('is warned of at %s, for a path that they lack', async (place, config) => {
    const [warning, another] = await warningsOf(config);
    expect(warning).toContain(`${place}.fields: $.`);
    expect(warning).toContain('$.value.failures, $.value["the last"]');
    expect(another).toBeUndefined();
  });

  it('may name any part of them, or what a later step made', async () => {
    const sound = ['$', '$.start', '$.value', '$.Value.FAILURES', '$.value["the last"].a[0]'].map((path) => ({
      keep: on(path),
    }));
    const steps = [{ keep: on('$.before') }, counts, ...sound, { wrap: 'text' }, { keep: on('$.text') }];
    expect(await warningsOf(reading({ steps }))).toEqual([]);
  });
});

it("a file's first window is warned of if it has no time", async () => {
  const warningsOf = async (...steps) =>
    (await load({ sources: { a: { type: 'file', path: 'in.csv', steps } }, sinks: { b: stdout, c: stdout } })).warnings;
  expect(await warningsOf(once, window())).toEqual([expect.stringContaining('steps[1].window: has no time')]);
  expect(await warningsOf(window({ time: '$.time', maxLateness: 0 }), window({ name: 'second' }))).toEqual([]);
});
