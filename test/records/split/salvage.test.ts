import { describe, expect, it } from 'vitest';
import { Payload } from '../../../src/records/payload.js';
import { Splitter } from '../../../src/records/split/splitter.js';
import { split } from './support.js';

const A = '{"t":"a"}';
const B = '{"t":"b"}';

describe('repair', () => {
  it.each([
    [`{'records':[{'a':'it\\'s "x"', "b": "it's"}]}`, ['{"a":"it\'s \\"x\\"","b":"it\'s"}'], 2],
    ['{"a":"\0\t\n\\n 1.0", "n": 1.0}', ['{"a":"\\u0000\\t\\n\\n 1.0","n":1.0}'], 1],
    [`{"records":[${A},${B},]}`, [A, B], 1],
    [`{"records":[${A},,${B}]}`, [A, B], 1],
    [`{"records":[${A} ${B}]}`, [A, B], 1],
    [`${A},\n${B}`, [A, B], 1],
  ])('mends %j', (body, records, repairs) => {
    expect(split(body)).toMatchObject({ records, rejects: [], repairs });
  });
});

it.each([
  [`${A}\0`, [A]],
  [`{"records":[${A}]}\r\n\0\0${B}\0\n`, [A, B]],
  ['4.5\0', ['4.5']],
  [`${JSON.stringify(`[${A}]`)}\0`, [A]],
])('takes the NULs of %j as whitespace', (body, records) => {
  expect(split(body)).toMatchObject({ records, rejects: [], repairs: 0 });
});

it.each(['\0\0\0\0', '\0\0\x001', '1\x002\0'])('does not take the bytes %j for JSON', (body) => {
  expect(split(body, ['azure_records', 'whole'])).toBeUndefined();
});

describe('salvage', () => {
  it.each([
    `{"t":'it's'}`,
    '{"t":"C:\\kiln"}',
    '{"t":True}',
    '{"t":NaN,"s":"a ] and a },{ stay"}',
    '{"t":"5" nails"}',
    '{"t":"[{"t":1},{"t":2}]"}',
    '{"t":"{"x":1},{"y":2}"}',
    '{"t":bad,"items":[{"t":1},{"t":2}]}',
    '{"t":{"u":1}},"v":2}',
    '{"t":"cut in the mid',
    '{"t":1',
    '12abc',
    '[1,bad]',
  ])('rejects %s alone, in an envelope and in lines', (bad) => {
    expect(split(`{"records":[${A},${bad},${B}]}`)).toMatchObject({ records: [A, B], rejects: [bad], repairs: 0 });
    const lines = split(`${A}\r\n${bad}\r\n${B}\r\n`);
    expect([lines.records[0], lines.records.at(-1), lines.rejects.length]).toEqual([A, B, 1]);
  });

  it.each(['{"t":bad}', '{"t":"5" nails"}', '{"t":1'])('goes on to the next envelope after a last record %s', (bad) => {
    expect(split(`{"records":[${A},${bad}]}\n{"records":[${B}]}`)).toMatchObject({ records: [A, B], rejects: [bad] });
  });

  it('takes nothing from inside a damaged value that is printed over many lines', () => {
    const bad = JSON.stringify({ x: 0, items: [{ t: 1 }, { t: 2 }] }, undefined, 2).replace('0', 'bad');
    expect(split(`${bad}\n${B}`)).toMatchObject({ records: [B], rejects: [bad] });
  });

  it('rejects damage after the array', () => {
    expect(split(`{"records":[${A}],"x":bad}\n${B}`)).toMatchObject({ records: [A, B], rejects: [',"x":bad}'] });
  });

  it('rejects a record that is not UTF-8 with its bytes intact', () => {
    const bad = Buffer.from('{"t": "caf\xe9"}', 'latin1');
    const body = Buffer.concat([Buffer.from(`[${A},`), bad, Buffer.from(`,${B}]`)]);
    const { pieces } = new Splitter(['azure_records']).split(new Payload(body), {});
    expect(pieces.map(({ bytes, reason }) => [bytes, reason])).toEqual([
      [Buffer.from(A), undefined],
      [bad, 'Not UTF-8 text.'],
      [Buffer.from(B), undefined],
    ]);
  });

  it('rejects a record that is nested too deep, and names the limit', () => {
    const deep = `${'{"t":'.repeat(100_000)}1${'}'.repeat(100_000)}`;
    const reasons = ['The JSON is nested deeper than the limit of 1000.'];
    expect(split(`{"records":[${A},${deep},${B}]}`)).toMatchObject({ records: [A, B], reasons });
  });

  it('salvages every good record among thousands of bad ones', () => {
    const { records, rejects } = split(`[${Array(10_000).fill(`${A},{"t":"x"y"},{"t":1`)}]`);
    expect([records.length, rejects.length]).toEqual([10_000, 20_000]);
  });

  it.each(['{"t":\n', '{"records":[],"t":\n', '{"records":[{"t":\n'])(
    'gives up on a body of %j, which would be read again from every line',
    (line) => {
      const { rejects, reasons } = split(line.repeat(900));
      expect(rejects.length).toBeLessThan(50);
      expect(reasons.at(-1)).toContain('too damaged');
    },
  );
});
