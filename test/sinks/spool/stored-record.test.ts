import fc from 'fast-check';
import { of } from 'rxjs';
import { expect, test } from 'vitest';
import { Payload } from '../../../src/records/payload.js';
import { restoreRecords, storeRecord } from '../../../src/sinks/spool/stored-record.js';
import { record } from '../../suites/sink-driver.js';

const throughDisk = (...records) => restoreRecords(Buffer.concat(records.map(storeRecord)));

test('any data survives, with its key and origin', () => {
  const data = fc.anything({ withBigInt: true, withDate: true, withMap: true, withSet: true, withUnicodeString: true });
  const records = fc.tuple(data, fc.option(fc.string(), { nil: undefined }), fc.dictionary(fc.string(), data));
  const survives = (all) => {
    const given = all.map(([value, key, properties]) => record(value, key, { properties }));
    expect(throughDisk(...given)).toEqual(given.map(({ value, key, origin }) => ({ value, key, origin })));
  };
  fc.assert(fc.property(fc.array(records, { maxLength: 3 }), survives));
});

test('a payload comes back as a payload of just its own bytes, however deep it lies', () => {
  const payload = new Payload(Buffer.from('..{"n":12345678901234567890}..'), 2, 28);
  const [{ value: alone }, { value: nested }] = throughDisk(
    record(payload),
    record({ raw: Buffer.of(255), in: [payload] }),
  );
  for (const restored of [alone, nested.in[0]]) {
    expect(restored).toBeInstanceOf(Payload);
    expect(restored.text()).toBe('{"n":12345678901234567890}');
  }
  expect(nested.raw).toEqual(Buffer.of(255));
});

test('an instance of a class comes back as what its JSON would hold', () => {
  class Point {
    x = 1;
  }
  const [{ value }] = throughDisk(record([new Point(), new URL('http://localhost/a')]));
  expect(value).toStrictEqual([{ x: 1 }, 'http://localhost/a']);
});

test('a value that is still to come is refused, however deep it lies', () => {
  expect(() => storeRecord(record({ a: [of(1)] }))).toThrow('An Observable');
});

test('a circular value is refused', () => {
  const loop = [];
  loop.push(loop);
  expect(() => storeRecord(record(loop))).toThrow(/circular/);
});
