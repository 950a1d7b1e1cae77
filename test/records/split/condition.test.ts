import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { filterBy } from '../../../src/config/assembly/steps.js';
import { Payload } from '../../../src/records/payload.js';
import { compileFilter } from '../../../src/records/split/condition.js';
import { runStep } from '../run-step.js';
import { custom, split } from './support.js';

const holds = (condition, body, properties = {}) =>
  compileFilter(condition)(new Payload(Buffer.from(body)), { hub: 'logs', properties });

const isError = { fields: { '$.level': 'Error' } };
const ERROR = '{"level":"Error"}';

describe('a condition reads a body as the splitter would', () => {
  it.each([
    ['gzip', (json) => gzipSync(json)],
    ['a byte order mark', (json) => `\uFEFF${json}`],
    ['single quotes', (json) => json.replaceAll('"', "'")],
    ['a raw tab', (json) => json.replace('}', ',"note":"a\tb"}')],
    ['a string that holds the JSON', (json) => JSON.stringify(json)],
    ['NUL padding', (json) => `${json}\0\0`],
    ['several values that agree', (json) => `${json}\n${json}`],
    ['all of them', (json) => gzipSync(`\uFEFF${JSON.stringify(`${json.replaceAll('"', "'")}\n${json}`)}\0`)],
  ])('through %s', (_name, wrap) => {
    const bodies = [wrap(ERROR), wrap('{"level":"Verbose"}')];
    for (const when of [isError, { contains: 'Error' }, { matches: '^\\{.level.:.E' }]) {
      expect(bodies.map((body) => holds(when, body))).toEqual([true, false]);
      const rules = [...custom({ when, type: 'whole' }), 'azure_records'];
      expect(bodies.map((body) => split(body, rules) === undefined)).toEqual([true, false]);
    }
  });

  it('and finds no field in an empty one', () => {
    expect([holds(isError, ''), holds({ contains: 'a' }, '')]).toEqual([false, false]);
  });

  it('but not if it need not', () => {
    const damaged = gzipSync(ERROR).subarray(0, 12);
    expect([holds({ source: 'logs' }, damaged), holds({ ...isError, source: 'other' }, damaged)]).toEqual([
      true,
      false,
    ]);
    expect(holds({ ...isError, contains: 'level' }, 'plain text')).toBe(false);
  });
});

describe('a body that a condition cannot judge', () => {
  const unsound = [
    ['only some', isError, `${ERROR}\n{"level":"Verbose"}`],
    ['gzip data is damaged', { contains: 'Error' }, gzipSync(ERROR).subarray(0, 12)],
    ['overflowed', { matches: '^(a|b)*$' }, 'ab'.repeat(5_000_000)],
    ['overflowed', { not: { fields: { '$.a': { matches: '^(a|b)*$' } } } }, `{"a":"${'ab'.repeat(5_000_000)}"}`],
  ].map(([reason, when, body]) => ({ reason, when, body }));
  const ofOtherKind = [
    { reason: 'NaN at byte 21', when: isError, body: '{"level":"Error","n":NaN}' },
    { reason: 'cut short', when: isError, body: '{"level":"Error","n' },
    { reason: 'Not UTF-8', when: { fields: { '$.site': 'café' } }, body: Buffer.from('{"site":"café"}', 'latin1') },
    { reason: 'not JSON', when: isError, body: 'level=Error' },
    { reason: 'Not UTF-8', when: { contains: 'Error' }, body: Buffer.from('\uFEFFError', 'utf16le') },
  ];

  it.each([...unsound, ...ofOtherKind])('is rejected by keep and by drop: $reason', async ({ reason, when, body }) => {
    for (const wanted of [true, false]) {
      const { letters, counts } = await runStep([Buffer.from(body)], filterBy(when, wanted));
      expect(letters.map((letter) => letter.reason)).toEqual([expect.stringContaining(reason)]);
      expect(counts).toMatchObject({ delivered: 0, dropped: 0, inFlight: 0 });
    }
  });

  it.each(unsound)('is rejected by a split rule: $reason', ({ reason, when, body }) => {
    const { records, reasons } = split(body, [...custom({ when, type: 'values' }), 'lines']);
    expect([records, reasons]).toEqual([[], [expect.stringContaining(reason)]]);
  });

  it.each(ofOtherKind)('is left to the next split rule if it is of another kind: $reason', ({ when, body }) => {
    expect(split(body, [...custom({ when, type: 'values' }), 'whole'])).toBeUndefined();
  });

  it('is salvaged by a later rule', () => {
    const rules = [...custom({ when: isError, type: 'values' }), 'azure_records'];
    expect(split('{"records":[{"b":1},{"b":NaN},{"b":3}]}', rules).records).toEqual(['{"b":1}', '{"b":3}']);
  });
});

describe('a value in a condition', () => {
  it.each([
    [1, ['1', '1.0', '10e-1', '"1"'], ['"1.0"', '1.0000000000000000001', '[1]', 'true', 'null']],
    ['1.10', ['1.1', '"1.10"'], ['"1.1"']],
    ['1234567890123456789', ['1234567890123456789'], ['1234567890123456788', '1234567890123456800']],
    ['True', ['true', '"True"'], ['"true"', 'false']],
    ['[1,2]', ['[1, 2]'], ['[1]']],
  ])('%j matches the fields %j, and not %j', (value, equal, others) => {
    const matched = [...equal, ...others].filter((json) => holds({ fields: { '$.a': value } }, `{"a":${json}}`));
    expect(matched).toEqual(equal);
  });

  it.each([
    ['1234567890123456789', 1234567890123456789n, 1234567890123456788n],
    ['2.0', 2, '2'],
    ['007', Buffer.from('007'), Buffer.from('7')],
    [true, true, 1],
    ['1970-01-01T00:00:00.000Z', new Date(0), { toString: 1 }],
  ])('%j matches the property %o, and not %o', (value, equal, other) => {
    expect([equal, other].map((a) => holds({ properties: { a: value } }, '', { a }))).toEqual([true, false]);
  });
});

describe('any, all and not', () => {
  const isSlow = { fields: { '$.ms': { gt: 100 } } };
  const BODIES = ['{"level":"Error","ms":500}', ERROR, '{"ms":500}', '{}'];

  it.each([
    [{ any: [isError, isSlow] }, [true, true, true, false]],
    [{ all: [isError, isSlow] }, [true, false, false, false]],
    [{ not: isError }, [false, false, true, true]],
    [{ ...isSlow, not: isError }, [false, false, true, false]],
    [{ not: { any: [isError, { all: [isSlow, { source: 'logs' }] }] } }, [false, false, false, true]],
    [{ any: [{ source: 'other' }, isSlow] }, [true, false, true, false]],
    [{ not: { source: 'other' } }, [true, true, true, true]],
    [{ ignoreCase: true, any: [{ fields: { '$.level': 'ERROR' } }] }, [true, true, false, false]],
    [{ ignoreCase: true, contains: 'ERROR', matches: 'MS' }, [true, false, false, false]],
  ])('%j means the same to a filter and to a split rule', (when, expected) => {
    expect(BODIES.map((body) => holds(when, body))).toEqual(expected);
    const rules = [...custom({ when, type: 'whole' }), 'azure_records'];
    expect(BODIES.map((body) => split(body, rules) === undefined)).toEqual(expected);
  });

  it('do not take a damaged record for one that lacks the value', () => {
    for (const when of [{ not: isError }, { any: [{ source: 'other' }, isError] }]) {
      expect(() => holds(when, '{"level":"Err')).toThrow('cannot be judged');
      expect(split('{"level":"Err', [...custom({ when, type: 'values' }), 'whole'])).toBeUndefined();
    }
  });

  it('need no body if another part decides', () => {
    const damaged = gzipSync(ERROR).subarray(0, 12);
    expect(holds({ any: [isError, { source: 'logs' }] }, damaged)).toBe(true);
    expect(holds({ any: [isError, { contains: 'plain' }] }, 'plain text')).toBe(true);
  });

  it('are plain names among properties and in paths', () => {
    const when = { properties: { any: 1, not: 'x' }, fields: { '$.all': '{"gt":1}' } };
    expect(holds(when, '{"all": {"gt": 1}}', { any: 1, not: 'x' })).toBe(true);
    expect(holds(when, '{"all": 2}', { any: 1, not: 'x' })).toBe(false);
  });
});
