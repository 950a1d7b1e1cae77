import { describe, expect, it } from 'vitest';
import { splitRecords } from '../../../src/operators/split-records.js';
import { conditionSchema } from '../../../src/records/conditions/schema.js';
import { Payload } from '../../../src/records/payload.js';
import { compileFilter } from '../../../src/records/split/condition.js';

const holds = (condition, body, properties = {}) =>
  compileFilter(conditionSchema.parse(condition))(new Payload(Buffer.from(body)), { hub: 'logs', properties });

/** Stands for a field that the record lacks. */
const MISSING = undefined;
const quoted = (...texts) => texts.map((text) => JSON.stringify(text));

function expectToPass(test, passing, failing) {
  const passes = (json) => holds({ fields: { '$.a': test } }, json === MISSING ? '{}' : `{"a":${json}}`);
  expect([...passing, ...failing].filter(passes)).toEqual(passing);
}

describe('a field', () => {
  it.each([
    [
      [50126, 'x'],
      ['50126', '"50126"', '5.0126e4', '"x"'],
      ['"X"', '["x"]', '0', 'null', MISSING],
    ],
    [{ equals: ['Admin', 'ÅSE'], ignoreCase: true }, quoted('admin', 'ADMIN', 'åse'), quoted('admins')],
    [{ exists: true }, ['0', 'false', '""', '[]', '{}'], ['null', MISSING]],
    [{ exists: false }, ['null', MISSING], ['0', '"null"']],
    [{ not: [0, 1] }, ['2', 'null', MISSING], ['0', '"0"', '1.0']],
    [{ not: 0, exists: true }, ['2'], ['0', 'null', MISSING]],
    [{ any: [{ lt: 0 }, { gt: 9 }, 5] }, ['-1', '10', '5'], ['0', '9', MISSING]],
    [{ all: [{ contains: 'a' }, { contains: 'b' }], ignoreCase: true }, ['"BA"', '["A","b"]'], ['"a"', '["ab"]']],
  ])('under %j passes as %j, and not as %j', expectToPass);

  it.each([
    [{ gt: 0 }, ['1', '"50126"', '1e-400', '"0x1F"', '"007"'], ['0', '"0"', '-1', '""', '" "', '"n/a"', 'true', '[1]']],
    [{ lt: 5 }, ['4.99999999999999999999', '"-5"'], ['5', '"10"', '""', 'false', 'null', MISSING, '1e99999999']],
    [{ gte: 1.5, lte: '2' }, ['1.50', '2', '"2.0"'], ['1.49', '2.0000000000000000001']],
    [{ gt: '9007199254740992' }, ['9007199254740993', '"9007199254740993"'], ['9007199254740992']],
  ])('is a number under %j as %j, and not as %j', expectToPass);

  it.each([
    [
      { gt: '2025-06-03T09:15:00Z' },
      quoted('2025-06-03T09:15:00.0000001Z', '2025-06-03T05:16:00-04:00', '2025-06-03 09:16', '2025-06-04'),
      [
        ...quoted('2025-06-03T09:15:00.000Z', '2025-06-03T11:14:00+0200', '2025-06-31', 'June 5, 2025'),
        '1750000000000',
      ],
    ],
    [{ lte: '1969-12-31T23:59:59.5Z' }, quoted('1969-12-31T23:59:59.25Z'), quoted('1969-12-31T23:59:59.75Z')],
  ])('is a time under %j as %j, and not as %j', expectToPass);

  it.each([
    [{ contains: 'admin' }, ['"nonadmin"', '"\\u0061dmin"', '[null, "admin"]'], ['["nonadmin"]', '"Admin"', MISSING]],
    [{ contains: [7, 'x'] }, ['[1, 7.0]', '["7"]', '"a7"', '"ox"'], ['[17]', '[]']],
    [{ matches: ['^a.c$', '^\\d+$'] }, ['"a\\u0062c"', '12', '["x", "abc"]'], ['"ABC"', '"abcd"', 'null', MISSING]],
    [{ matches: '^\\D$', ignoreCase: true }, ['"A"'], ['"1"']],
    [{ matches: '^abc', ignoreCase: true }, ['"ABC"'], ['"xabc"']],
  ])('is searched under %j, and found in %j, not in %j', expectToPass);

  it.each([
    [
      { cidr: '10.0.0.0/8' },
      [
        ...quoted('10.1.2.3', '10.1.2.3:443', '::ffff:10.1.2.3', '::FFFF:a01:203', '[::ffff:10.1.2.3]:80'),
        '["8.8.8.8", "10.0.0.1"]',
      ],
      [...quoted('11.0.0.0', '10.1.2', '10.1.2.256', '010.1.2.3', '10.0.0.0/8', '', '::a01:203'), '10', MISSING],
    ],
    [
      { cidr: ['2001:db8::/32', 'fe80::/10', '192.0.2.1'] },
      quoted('2001:DB8::1', '[2001:db8::1]:443', '[2001:db8::1]', '2001:db8::1:443', 'fe80::1%eth0', '192.0.2.1'),
      quoted('2001:db9::1', '192.0.2.2', '[2001:db8::1'),
    ],
    [{ cidr: '0.0.0.0/0' }, quoted('203.0.113.9'), quoted('2001:db8::1', 'localhost')],
  ])('is an address under %j as %j, and not as %j', expectToPass);

  it('is missing from an empty body', () => {
    expect(holds({ fields: { '$.a': { exists: false } } }, '')).toBe(true);
  });
});

it.each([
  [{ gt: '9007199254740992' }, 9007199254740993n, 9007199254740992n],
  [{ gte: 3 }, Buffer.from('3'), Buffer.from('2')],
  [{ lt: '2025-01-01' }, new Date(0), new Date('2025-01-01')],
  [{ contains: 'a' }, ['a'], ['ab']],
  [{ exists: false }, undefined, ''],
])('a property under %j passes as %o, and not as %o', (test, passing, failing) => {
  expect([passing, failing].map((a) => holds({ properties: { a: test } }, '', { a }))).toEqual([true, false]);
});

it.each([
  [{ matches: '(' }, 'fields.$.a.matches: SyntaxError'],
  [{ not: { cidr: ['::/129'] } }, 'fields.$.a.not.cidr.0: expected a network'],
  [{ gt: Number.NaN }, 'fields.$.a'],
  [{ contain: 'a' }, 'fields.$.a'],
  [{}, 'fields.$.a: expected at least one of'],
])('splitRecords refuses the test %j', (test, problem) => {
  const rules = [{ type: 'lines', when: { fields: { '$.a': test } } }];
  expect(() => splitRecords([{ name: 'own', rules }])).toThrow(problem);
});
