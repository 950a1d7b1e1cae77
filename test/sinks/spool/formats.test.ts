import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { of } from 'rxjs';
import { expect, test } from 'vitest';
import { OriginIds } from '../../../src/engine/tracking/delivery.js';
import { NULL_BODY, Payload } from '../../../src/records/payload.js';
import { readFormat1 } from '../../../src/sinks/spool/format-1.js';
import { FrameWriter, readFormat2 } from '../../../src/sinks/spool/format-2.js';
import { stretchesOf } from '../../../src/sinks/spool/segment.js';
import { encodingsOf } from '../../../src/support/properties.js';
import { record } from '../../suites/sink-driver.js';

const storeRecord = (given) => new FrameWriter().add(given);

function recordsIn(bytes) {
  const frames = [...stretchesOf(bytes)].filter(({ kind }) => kind === 'frame');
  return frames.flatMap(({ format, content }) => (format === 1 ? readFormat1 : readFormat2)(content));
}

function frameFor(records) {
  const writer = new FrameWriter();
  for (const each of records) writer.add(each);
  return writer.finish();
}

const essentials = ({ value, key, origin }) => ({ value, key, origin });
const throughDisk = (...records) => recordsIn(frameFor(records)).map(essentials);

test.each(['spool-v1-with-events', 'spool-v2'])('%s gives all that was stored', (name) => {
  const file = new URL(`../../fixtures/formats/${name}/000000000001-0.spool`, import.meta.url);
  const [whole, part, deleted, orphan] = recordsIn(readFileSync(file));
  expect(whole.origin).toEqual({
    hub: 'in',
    partitionId: '3',
    offset: '167936',
    sequenceNumber: 41,
    enqueuedTime: new Date(1e12 + 41),
    partitionKey: 'süd',
    properties: { tenant: 'b', count: 7 },
    systemProperties: { messageId: 'm-1' },
    index: 0,
    id: 'localhost/in/3/41/1000000000041/0',
  });
  expect([whole.key, whole.inheritedLane, whole.value.text()]).toEqual(['süd', 'in/3', '{"id":12345678901234567890}']);
  expect(whole.event.value).toBe(whole.value);
  expect(encodingsOf(whole.event.properties)).toEqual(new Map([['count', '5407']]));
  expect([part.key, part.inheritedLane, part.value.text()]).toEqual(['north', undefined, '{"part":2}']);
  expect(part.origin).toMatchObject({ index: 2, id: 'localhost/in/3/42/1000000000042/1.1', offset: '0:1:77' });
  expect(part.event.value).toBeFalsy();
  expect(deleted.value).toBe(NULL_BODY);
  expect(orphan.value).toEqual({ at: new Date(1e12), big: 2n ** 70n, raw: Buffer.of(0, 255), list: [null, 1.5] });
  expect([orphan.event, orphan.origin.id]).toEqual([undefined, 'a digest']);
});

test('any origins survive side by side, however much or little they share', () => {
  const often = (usual, rare) => fc.oneof({ arbitrary: fc.constantFrom(...usual), weight: 3 }, rare);
  const digits = often(['0', '7', '007', '', '-1', '1e3', '9007199254740993'], fc.bigInt({ min: 0n }).map(String));
  const number = often([0, -0, 1, -1, 2 ** 50, -(2 ** 50), 2 ** 53], fc.double());
  const properties = fc.dictionary(often(['a', 'b', '__proto__'], fc.string()), fc.oneof(number, digits), {
    maxKeys: 3,
    noNullPrototype: true,
  });
  const origin = fc.record({
    hub: often(['in'], fc.string({ unit: 'binary' })),
    partitionId: digits,
    offset: digits,
    sequenceNumber: number,
    enqueuedTime: often([new Date(0)], fc.date()),
    partitionKey: fc.option(digits, { nil: undefined }),
    properties,
    systemProperties: properties,
    index: number,
  });
  const value = fc.oneof(number, digits, fc.uint8Array().map(Buffer.from));
  const survives = (all) => {
    const given = all.map(([each, lineage, body, isPayload]) => {
      const id = lineage === null ? each.offset : new OriginIds('host').of(each, lineage);
      return record(isPayload ? new Payload(Buffer.from(String(body))) : body, each.partitionKey, { ...each, id });
    });
    const shown = ({ value, key, origin }) => [value instanceof Payload ? [value.text()] : value, key, origin];
    expect(throughDisk(...given).map(shown)).toEqual(given.map(shown));
  };
  fc.assert(fc.property(fc.array(fc.tuple(origin, fc.option(digits), value, fc.boolean())), survives), { seed: 17 });
});

test('a record that is refused halfway changes none of its neighbours', () => {
  const writer = new FrameWriter();
  const good = [record(new Payload(Buffer.from('one')), 'a'), record({ raw: Buffer.from('two') }, 'a')];
  writer.add(good[0]);
  const bad = record({ raw: Buffer.from('bad') }, 'b', { properties: { late: Promise.resolve() } });
  expect(() => writer.add(bad)).toThrow('A promise');
  writer.add(good[1]);
  const [first, second, ...rest] = recordsIn(writer.finish());
  expect([first.value.text(), essentials(second), rest]).toEqual(['one', essentials(good[1]), []]);
});

test.each([8, 10_000])('events of 150 bytes with %i keys and properties take under 1.3 times that', (keys) => {
  const ids = new OriginIds('a-namespace.servicebus.windows.net');
  const lengths = fc.sample(fc.integer({ min: 130, max: 170 }), { seed: 1, numRuns: 500 });
  const events = lengths.map((length, n) => {
    const key = `meter-${String((length * 7919 + n * 104_729) % keys).padStart(6, '0')}`;
    const place = {
      hub: 'in',
      partitionId: String(n >> 7),
      sequenceNumber: 9e8 + n,
      offset: String(4e11 + n * 300 + length),
    };
    const origin = { ...place, enqueuedTime: new Date(1.7e12 + 9 * n + (length % 9)), partitionKey: key };
    const properties = { tenant: 'contoso', kind: length % 2 ? 'reading' : 'alarm' };
    return record(new Payload(Buffer.alloc(length)), key, { ...origin, properties, id: ids.of(origin, 0) });
  });
  expect(frameFor(events).length / lengths.reduce((sum, length) => sum + length)).toBeLessThan(1.3);
});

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
