import { gunzipSync } from 'node:zlib';
import { lastValueFrom, toArray } from 'rxjs';
import { describe, expect, test } from 'vitest';
import { partitionOfKey } from '../../src/azure/partition-key.js';
import { batchWindow, fromValues, groupByKey, sendBatches, toEventHubs } from '../../src/index.js';
import { attempt, opened, record } from './sink-driver.js';

/** An event as a reader that is not rxhub finds it. */
export interface StoredEvent {
  partitionId: string;
  body: Buffer;
  contentType?: string;
  messageId?: unknown;
  correlationId?: unknown;
  /** Without the three fields above. The suite sends only text. */
  properties: Record<string, unknown>;
}

export interface SinkHarness {
  /** Makes an empty hub that lasts until the test ends, and takes requests of between 900,000 and 1,100,000 bytes. */
  createHub(partitionCount: number): Promise<{
    /** What `toEventHubs` needs to reach it: protocol, connection and name. */
    options: Record<string, unknown>;
    /** All that it holds now, each partition's events in order. */
    read(): Promise<StoredEvent[]>;
  }>;
}

const PARTITIONS = 4;
const TRACEPARENT = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01';

const texts = (events) => events.map(({ body }) => body.toString());
const numbered = (count, length = 0) => Array.from({ length: count }, (_, n) => String(n).padEnd(length, '.'));
const partitionsOf = (events) => [...new Set(events.map(({ partitionId }) => partitionId))].sort();

/** What `toEventHubs` does over any protocol. */
export function sinkSuite(name: string, harness: SinkHarness): void {
  async function start(options = {}) {
    const hub = await harness.createHub(PARTITIONS);
    const sink = await opened(toEventHubs({ ...hub.options, ...options }));
    const publications = [];
    const send = (records, context = {}) =>
      attempt(sink, records, { onPublish: (publication) => publications.push(publication), ...context });
    return { sink, send, publications, read: () => hub.read() };
  }

  describe(`toEventHubs over ${name}`, () => {
    describe('routing', () => {
      test.each(['service', 'client'])(
        'keeps each key in order on its own partition, routed by the %s',
        async (routing) => {
          const hub = await harness.createHub(PARTITIONS);
          const values = Array.from({ length: 2000 }, (_, n) => ({ device: `Device-${n % 37}`, n }));
          await lastValueFrom(
            fromValues(values).pipe(
              groupByKey(({ device }) => device),
              batchWindow({ maxEvents: 20, lingerMs: 5 }),
              sendBatches(toEventHubs({ ...hub.options, routing })),
              toArray(),
            ),
          );
          const stored = (await hub.read()).map(({ partitionId, body }) => ({ partitionId, ...JSON.parse(body) }));
          expect(stored).toHaveLength(values.length);
          for (const device of new Set(values.map((value) => value.device))) {
            const partitionId = String(partitionOfKey(device, PARTITIONS));
            const isOwn = (each) => each.device === device;
            expect(stored.filter(isOwn)).toEqual(values.filter(isOwn).map((value) => ({ partitionId, ...value })));
          }
        },
      );

      test('packs many keys into one request for each partition when the client routes', async () => {
        const { sink, send, publications, read } = await start({ routing: 'client' });
        const keys = numbered(200);
        await send(keys.map((key) => record(key, key)));
        expect(publications).toHaveLength(PARTITIONS);
        const events = await read();
        expect(events).toHaveLength(keys.length);
        for (const { partitionId, body } of events) expect(sink.laneOf(body.toString())).toBe(partitionId);
      });

      test('spreads records with no key, and gives them no lane', async () => {
        const { sink, send, read } = await start();
        for (const text of numbered(PARTITIONS)) await send([record(text)]);
        expect(partitionsOf(await read())).toHaveLength(PARTITIONS);
        expect([sink.laneOf(undefined), sink.laneOf('')]).toEqual([undefined, undefined]);
      });

      test.each([
        [{ partitionId: '2' }, '2'],
        [{ partitionId: 3 }, '3'],
        [{ partitionKey: 'beta' }, '0'],
        [{ partitionKey: 'device/42', routing: 'client' }, '3'],
      ])('sends everything in one lane to one partition with %o', async (options, partitionId) => {
        const { sink, send, read } = await start(options);
        await send([record('0', 'a'), record('1'), record('2', 'key1')]);
        const events = await read();
        expect(texts(events)).toEqual(['0', '1', '2']);
        expect(partitionsOf(events)).toEqual([partitionId]);
        expect(sink.laneOf(undefined)).toBeDefined();
        expect(sink.laneOf('a')).toBe(sink.laneOf(undefined));
      });

      test('refuses at the start a partition that the hub does not have', async () => {
        await expect(start({ partitionId: '9' })).rejects.toMatchObject({
          setting: 'partitionId',
          retryable: false,
          message: expect.stringContaining('0, 1, 2, 3'),
        });
      });
    });

    describe('bodies and fields', () => {
      test('sends bytes as they are, text as text, and other values as JSON', async () => {
        const { send, read } = await start({ partitionId: '0' });
        const bytes = Buffer.from(Array.from({ length: 256 }, (_, n) => n));
        await send([record(bytes), record('héllo'), record({ id: 12345678901234567890n }), record(Buffer.alloc(0))]);
        const expected = [bytes, 'héllo', '{"id":12345678901234567890}', ''];
        expect((await read()).map(({ body }) => body)).toEqual(expected.map((each) => Buffer.from(each)));
      });

      test('writes the encoding that is asked for', async () => {
        const { send, read } = await start({ encoding: 'json-lines', compression: 'gzip' });
        await send([record([{ a: 1 }, { a: 2 }])]);
        expect((await read()).map(({ body }) => gunzipSync(body).toString())).toEqual(['{"a":1}\n{"a":2}']);
      });

      test('writes fields that are fixed, and fields of each record', async () => {
        const { send, read } = await start({
          partitionId: '0',
          contentType: 'application/json',
          correlationId: 'run-7',
          messageId: (value, { origin }) => (value === 'a' ? `${origin.hub}-${value}` : undefined),
          properties: (value) => ({ letter: value, unset: undefined }),
        });
        await send([record('a'), record('b')]);
        const fixed = { contentType: 'application/json', correlationId: 'run-7' };
        const events = await read();
        expect(events).toMatchObject([fixed, fixed]);
        expect(events.map(({ messageId }) => messageId)).toEqual(['in-a', undefined]);
        expect(events.map(({ properties }) => properties)).toEqual([{ letter: 'a' }, { letter: 'b' }]);
      });

      test('rejects alone a record that cannot be encoded, or whose fields cannot', async () => {
        const properties = (value) => ({ note: value === 'nested' ? {} : 'fine' });
        const messageId = (value) => (value === 'long' ? 'x'.repeat(129) : undefined);
        const { send, read } = await start({ partitionId: '0', properties, messageId });
        const records = ['first', { n: Number.NaN }, 'nested', 'long', 'last'].map((value) => record(value));
        await send(records);
        expect(texts(await read())).toEqual(['first', 'last']);
        expect(records.slice(1, 4).map(({ outcome }) => outcome)).toEqual([
          expect.stringContaining('no JSON form'),
          expect.stringContaining('properties.note'),
          expect.stringContaining('messageId'),
        ]);
      });

      test('rejects alone a record whose callback throws', async () => {
        const { send, read } = await start({ partitionId: '0', messageId: (value) => value.id.toString() });
        const records = [record({ id: 1 }), record({}), record({ id: 3 })];
        await send(records);
        expect(texts(await read())).toEqual(['{"id":1}', '{"id":3}']);
        expect(records[1].outcome).toContain('It threw TypeError');
      });
    });

    describe('limits', () => {
      test('splits a batch at the limit of the link, in order', async () => {
        const { send, publications, read } = await start({ partitionKey: 'k' });
        const values = numbered(7, 300_000);
        await send(values.map((value) => record(value)));
        expect(publications.map(({ events }) => events)).toEqual([3, 3, 1]);
        expect(texts(await read())).toEqual(values);
      });

      test('splits at maxEvents', async () => {
        const { send, publications } = await start({ maxEvents: 4 });
        await send(numbered(9).map((value) => record(value)));
        expect(publications.map(({ events }) => events)).toEqual([4, 4, 1]);
      });

      test('fills maxBytes to the byte, and rejects alone a record one byte larger', async () => {
        const probe = await start({ partitionId: '0' });
        await probe.send([record('x'.repeat(1000))]);
        const maxBytes = probe.publications[0].bytes;
        const { send, publications, read } = await start({ partitionId: '0', maxBytes });
        const records = ['a', 'y'.repeat(1001), 'b', 'x'.repeat(1000)].map((value) => record(value));
        await send(records);
        expect(records[1].outcome).toMatch(new RegExp(`^Too large.* ${maxBytes + 1} .* ${maxBytes}\\b`));
        expect(texts(await read())).toEqual(['a', 'b', 'x'.repeat(1000)]);
        expect(publications).toMatchObject([{ events: 2 }, { events: 1, bytes: maxBytes, maxBytes }]);
      });

      test('sends nothing when every record is rejected', async () => {
        const { send, publications, read } = await start();
        const huge = record(Buffer.alloc(2 ** 21));
        await send([huge]);
        expect(huge.outcome).toMatch(/^Too large/);
        expect([publications, await read()]).toEqual([[], []]);
      });

      test('refuses at the start a maxBytes above the limit, with both numbers', async () => {
        await expect(start({ maxBytes: 50_000_000 })).rejects.toMatchObject({
          setting: 'maxBytes',
          retryable: false,
          message: expect.stringMatching(/50000000.* \d{6,8}\b/),
        });
      });

      test('leaves for a retry only what was not confirmed', async () => {
        const { send, read } = await start({ partitionId: '1', maxEvents: 2 });
        const records = numbered(5).map((value) => record(value));
        const timeout = new AbortController();
        await expect(send(records, { signal: timeout.signal, onPublish: () => timeout.abort() })).rejects.toThrow();
        expect(records.map(({ outcome }) => outcome)).toEqual(['acked', 'acked', undefined, undefined, undefined]);
        await send(records);
        expect(texts(await read())).toEqual(numbered(5));
      });
    });

    describe('trace context', () => {
      test('is written under both names, inside the byte limit, and only when it is given', async () => {
        const { send, publications, read } = await start({ partitionId: '0', maxBytes: 1000, properties: { a: 'b' } });
        await send(
          numbered(10).map((value) => record(value)),
          { traceparent: TRACEPARENT },
        );
        await send([record('plain')]);
        const traced = { a: 'b', traceparent: TRACEPARENT, 'Diagnostic-Id': TRACEPARENT };
        expect((await read()).map(({ properties }) => properties)).toEqual([...Array(10).fill(traced), { a: 'b' }]);
        expect(publications.length).toBeGreaterThan(2);
        for (const { bytes } of publications) expect(bytes).toBeLessThanOrEqual(1000);
      });

      test('gives way to a record that fits only without it, and to the context of the user', async () => {
        const properties = (value) => (value === 'own' ? { traceparent: 'theirs' } : undefined);
        const { send, read } = await start({ partitionId: '0', maxBytes: 1000, properties });
        const probe = await start({ partitionId: '0' });
        await probe.send([record('x'.repeat(500))]);
        const tight = 'x'.repeat(1000 - (probe.publications[0].bytes - 500));
        await send([record(tight), record('own')], { traceparent: TRACEPARENT });
        const events = await read();
        expect(texts(events)).toEqual([tight, 'own']);
        expect(events.map((event) => event.properties)).toEqual([{}, { traceparent: 'theirs' }]);
      });
    });

    test('can be opened again after it was closed', async () => {
      const { sink, send, read } = await start({ partitionId: '0' });
      await send([record('before')]);
      await sink.close();
      await expect(send([record('between')])).rejects.toMatchObject({ code: 'sink-not-open' });
      await opened(sink);
      await send([record('after')]);
      expect(texts(await read())).toEqual(['before', 'after']);
    });
  });
}
