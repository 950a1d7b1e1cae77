import { describe, expect, it } from 'vitest';
import { aggregatesOf } from '../../src/config/aggregates.js';
import { Payload } from '../../src/records/payload.js';

const record = (json) => new Payload(Buffer.from(json));

/** Each value is JSON, or a time and JSON. */
function totalsOf(aggregates, values) {
  return values.reduce((totals, value) => {
    const [time, json] = Array.isArray(value) ? value : [0, value];
    return aggregates.add(totals, record(json === undefined ? '{}' : `{"a":${json}}`), time);
  }, aggregates.initial());
}

function resultOf(kind, values) {
  const aggregates = aggregatesOf({ it: { [kind]: '$.a' } });
  return String(aggregates.results(totalsOf(aggregates, values))).slice('{"it":'.length, -1);
}

describe('an aggregate', () => {
  it.each([
    ['count', ['0', 'false', '""', 'null', undefined], '2'],
    ['sum', ['"1"', '""'], '1'],
    ['sum', ['9007199254740992', '1', '"2"', 'null', undefined], '9007199254740995'],
    ['sum', ['0.1', '0.2'], '0.3'],
    ['sum', ['1e21', '-1.5E-3', '"007"'], '1000000000000000000006.9985'],
    ['sum', ['-0.25', '0.20'], '-0.05'],
    ['sum', ['0.5', '99.5'], '100'],
    ['min', ['9007199254740993', '"9007199254740992"', '1e30'], '9007199254740992'],
    ['max', ['-2', '"-1.50"', '-10'], '-1.5'],
    ['mean', ['1', '2', '"2"', 'null'], String(5 / 3)],
    ['mean', ['0.1', '0.2', '0.3'], '0.2'],
    ['mean', ['-1.5e308', '-1.5e308'], '-1.5e+308'],
    ['first', [undefined, '{"n": 1.10, "id": 9007199254740993}', '2'], '{"n":1.10,"id":9007199254740993}'],
    ['last', ['1', '"\\u0061"', 'null'], '"\\u0061"'],
    ['distinct', ['"a"', '"\\u0061"', '"A"', '9007199254740993', '9007199254740992', 'null', undefined], '4'],
  ])('%s of %j is %s', (kind, values, result) => {
    expect(resultOf(kind, values)).toBe(result);
  });

  it('of no value is a count of 0, or null', () => {
    const kinds = ['count', 'distinct', 'sum', 'min', 'max', 'mean', 'first', 'last'];
    expect(kinds.map((kind) => resultOf(kind, [undefined]))).toEqual(['0', '0', ...Array(6).fill('null')]);
  });

  it('takes the first and the last by time, and of equal times by order', () => {
    const values = [5, 3, 9, 3, 9, 4].map((time, index) => [time, String(index)]);
    expect([resultOf('first', values), resultOf('last', values)]).toEqual(['1', '4']);
  });
});

describe('aggregates', () => {
  const kinds = ['sum', 'count', 'min', 'max', 'mean', 'first', 'last', 'distinct'];
  const all = aggregatesOf(Object.fromEntries(kinds.map((kind) => [kind, `${kind}($.a)`])));

  it('of two sessions merge to those of all their records, wherever they part', () => {
    const values = [undefined, '3', '0.1', '3', '9007199254740993', '-7'].map((json, time) => [time, json]);
    for (let cut = 0; cut <= values.length; cut++) {
      const merged = all.merge(totalsOf(all, values.slice(0, cut)), totalsOf(all, values.slice(cut)));
      expect(String(all.results(merged))).toBe(String(all.results(totalsOf(all, values))));
    }
  });

  it.each(['"n/a"', '" 1"', 'true', '[1]', '1e400', '1e-99999', 'NaN'])('are left as they were by %s', (json) => {
    const totals = totalsOf(all, ['1']);
    expect(() => all.add(totals, record(`{"a":${json}}`), 1)).toThrow(/\$\.a is not a number|not valid JSON/);
    expect(totals).toEqual(totalsOf(all, ['1']));
  });

  it('count records that are not JSON', () => {
    const counter = aggregatesOf({ lines: 'count' });
    expect(String(counter.results(counter.add(counter.initial(), record('text'), 0)))).toBe('{"lines":1}');
  });

  it('may be reordered and respelled with their totals kept, but not changed', () => {
    const before = aggregatesOf({ b: 'count', a: { mean: '$.a' } });
    const after = aggregatesOf({ a: 'AVG($.a)', b: 'count(*)' });
    expect(after.text).toBe(before.text);
    expect(String(after.results(totalsOf(before, ['4'])))).toBe('{"a":4,"b":1}');
    expect(aggregatesOf({ b: 'count', a: { mean: '$.b' } }).text).not.toBe(before.text);
  });
});
