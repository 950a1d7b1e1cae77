import { createHash } from 'node:crypto';
import { lastValueFrom, retry, Subject, take, toArray } from 'rxjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { batchWindow, fromEventHubs, groupByKey, handle, mapValue, sendBatches } from '../../src/index.js';
import { recordingLogger } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';
import type { SourceHarness } from './source-harness.js';

const QUIET = { debug() {}, info() {}, warn() {}, error() {} };

const range = (from, to) => Array.from({ length: to - from }, (_, n) => from + n);
const numbered = (from, to, length = 0) => range(from, to).map((n) => ({ body: String(n).padEnd(length) }));
const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');
const numberOf = ({ value }) => Number(value.text());
/** Settles each record, and emits the number that it holds. */
const numbers = () => handle(async (record) => numberOf(record), { concurrency: 1 });

/** Subscribes until the test ends. `ended` settles as the Observable does. */
function follow(observable) {
  const seen = [];
  const ended = new Promise((complete, error) => {
    const subscription = observable.subscribe({ next: (value) => seen.push(value), complete, error });
    onTestFinished(() => subscription.unsubscribe());
  });
  return { seen, ended };
}

/** What `fromEventHubs` does over any protocol, seen through the public API alone. */
export function sourceSuite(name: string, harness: SourceHarness): void {
  async function start(partitionCount = 1) {
    const hub = await harness.createHub(partitionCount);
    const open = (options = {}) =>
      fromEventHubs({ ...hub.options, startPosition: 'earliest', logger: QUIET, ...options });
    const catchUp = (options = {}, step = numbers()) =>
      lastValueFrom(open({ stopWhenCaughtUp: true, ...options }).pipe(step, toArray()));
    return { hub, open, catchUp };
  }

  describe(`fromEventHubs over ${name}`, () => {
    describe('events', () => {
      test('arrive whole and in order on each partition', async () => {
        const { hub, catchUp } = await start(3);
        const bodies = (id) =>
          [0, 1, 255, 256, 70_000, 800_000, ...range(0, 300)].map((size, n) => Buffer.alloc(size, n + id));
        for (const id of [0, 2])
          await hub.publish(
            `${id}`,
            bodies(id).map((body) => ({ body })),
          );
        const describeEach = handle(async ({ value, origin }) => ({ ...origin, digest: digest(value.bytes) }), {
          concurrency: 1,
        });
        const seen = await catchUp({}, describeEach);
        for (const id of [0, 2]) {
          const ofPartition = seen.filter(({ partitionId }) => partitionId === `${id}`);
          expect(ofPartition.map(({ digest }) => digest)).toEqual(bodies(id).map(digest));
          expect(ofPartition.map(({ sequenceNumber }) => sequenceNumber)).toEqual(range(0, 306));
        }
        expect(seen).toHaveLength(612);
      });

      test('show where they came from', async () => {
        const { hub, catchUp } = await start();
        const before = Date.now();
        await hub.publishKeyed('clé', { body: 'a', properties: { colour: 'blå', empty: '' } });
        await hub.publish('0', [{ body: 'b' }]);
        const [keyed, plain] = await catchUp(
          {},
          handle(async ({ origin }) => origin, { concurrency: 1 }),
        );
        const common = {
          hub: hub.options.eventHub,
          partitionId: '0',
          offset: expect.stringMatching(/./),
          enqueuedTime: expect.toSatisfy((time) => time.getTime() >= before && time.getTime() <= Date.now()),
          systemProperties: expect.any(Object),
          index: 0,
          id: expect.stringMatching(new RegExp(`^[\\w.]+/${hub.options.eventHub}/0/[01]/\\d{13}/0$`)),
        };
        const properties = { colour: 'blå', empty: '' };
        expect(keyed).toEqual({ ...common, sequenceNumber: 0, partitionKey: 'clé', properties });
        expect(plain).toEqual({ ...common, sequenceNumber: 1, partitionKey: undefined, properties: {} });
        expect(plain.offset).not.toBe(keyed.offset);
      });
    });

    describe('start position', () => {
      test('is the first event by default, and a first start says how large the backlog is', async () => {
        const { hub, catchUp } = await start(2);
        const logger = recordingLogger();
        await hub.publish('0', numbered(0, 3));
        await hub.publish('1', numbered(3, 5));
        expect((await catchUp({ startPosition: undefined, logger })).sort()).toEqual([0, 1, 2, 3, 4]);
        const starts = logger.lines.filter(({ type }) => type === 'reading');
        expect(starts).toMatchObject([{ level: 'warn', backlog: 5, partitionIds: ['0', '1'] }]);
      });

      test('may be the end, which stays fixed from then on', async () => {
        const { hub, catchUp } = await start(2);
        await hub.publish('0', numbered(0, 5));
        expect(await catchUp({ startPosition: 'latest' })).toEqual([]);
        await hub.publish('0', numbered(5, 7));
        await hub.publish('1', numbered(7, 9));
        expect((await catchUp({ startPosition: 'latest' })).sort()).toEqual([5, 6, 7, 8]);
      });

      test.each(['latest', 'earliest'])(
        'does not hold for a partition added since a first start at the %s',
        async (first) => {
          const { hub, catchUp } = await start(1);
          await hub.publish('0', numbered(0, 2));
          await catchUp({ startPosition: first });
          await hub.addPartition();
          await hub.publish('1', numbered(2, 5));
          expect(await catchUp({ startPosition: 'latest' })).toEqual([2, 3, 4]);
        },
      );

      test('may be a sequence number', async () => {
        const { hub, catchUp } = await start();
        await hub.publish('0', numbered(0, 10));
        expect(await catchUp({ startPosition: { sequenceNumber: 7 } })).toEqual([7, 8, 9]);
      });

      test('may be a time', async () => {
        const { hub, catchUp } = await start(2);
        await hub.publish('0', numbered(0, 3));
        await hub.publish('1', numbered(10, 13));
        const between = new Date(Date.now() + 1);
        await until(() => Date.now() > between.getTime());
        await hub.publish('0', numbered(3, 5));
        expect(await catchUp({ startPosition: between })).toEqual([3, 4]);
      });

      test('gives way to a checkpoint', async () => {
        const { hub, catchUp } = await start();
        await hub.publish('0', numbered(0, 3));
        expect(await catchUp()).toEqual([0, 1, 2]);
        expect(await catchUp()).toEqual([]);
        await hub.publish('0', numbered(3, 5));
        expect(await catchUp({ startPosition: 'latest' })).toEqual([3, 4]);
      });
    });

    describe('ending', () => {
      test('stopWhenCaughtUp completes on an empty hub', async () => {
        const { catchUp } = await start(2);
        expect(await catchUp()).toEqual([]);
      });

      test('stopAfterEvents admits exactly that many, and the next run takes the rest', async () => {
        const { hub, catchUp } = await start(2);
        await hub.publish('0', numbered(0, 100));
        await hub.publish('1', numbered(100, 200));
        const first = await catchUp({ stopWhenCaughtUp: undefined, stopAfterEvents: 37 });
        expect(first).toHaveLength(37);
        expect([...first, ...(await catchUp())].sort((a, b) => a - b)).toEqual(range(0, 200));
      });

      test('drainOn flushes open windows, and nothing is read twice', async () => {
        const { hub, open, catchUp } = await start();
        const drainOn = new Subject();
        const source = open({ drainOn });
        const sent = [];
        const sink = { send: async ({ records }) => void sent.push(...records.map(numberOf)) };
        const run = follow(source.pipe(batchWindow({ lingerMs: 600_000 }), sendBatches(sink)));
        await hub.publish('0', numbered(0, 10));
        await until(() => source.snapshot().counts.events === 10);
        expect(sent).toEqual([]);
        drainOn.next('stop');
        await run.ended;
        expect(sent).toEqual(range(0, 10));
        await hub.publish('0', numbered(10, 12));
        expect(await catchUp()).toEqual([10, 11]);
      });

      test('after an abort, all that was not settled is read again', async () => {
        const { hub, open } = await start();
        await hub.publish('0', numbered(0, 20));
        const source = open({ stopWhenCaughtUp: true, checkpointIntervalMs: 1 });
        const settleAllButFive = (record) => numberOf(record) !== 5 && record.ack();
        await source.pipe(take(20)).forEach(settleAllButFive);
        const again = await lastValueFrom(source.pipe(numbers(), toArray()));
        expect(again.slice(-15)).toEqual(range(5, 20));
      });

      test('a callback that throws holds the checkpoint, and retry() goes on from it', async () => {
        const { hub, open } = await start();
        await hub.publish('0', numbered(0, 50));
        const poison = new Set([10, 30]);
        const throwOnce = mapValue((value) => {
          if (poison.delete(Number(value.text()))) throw new Error('A bug.');
          return value;
        });
        const seen = await lastValueFrom(
          open({ stopWhenCaughtUp: true }).pipe(throwOnce, numbers(), retry(2), toArray()),
        );
        expect([...new Set(seen)]).toEqual(range(0, 50));
        expect(poison.size).toBe(0);
      });
    });

    describe('bad weather', () => {
      test('reading goes on after lost connections, with no first arrival missing or out of order', async () => {
        const { hub, open } = await start();
        const drainOn = new Subject();
        const run = follow(open({ drainOn }).pipe(numbers()));
        for (const from of [0, 100, 200]) {
          if (from > 0) await hub.dropConnections();
          await hub.publish('0', numbered(from, from + 100));
          await until(() => run.seen.includes(from + 99));
        }
        drainOn.next('stop');
        await run.ended;
        expect([...new Set(run.seen)]).toEqual(range(0, 300));
      });

      test('a stopped sink stops the reading, and none is lost or repeated when it goes on', async () => {
        const { hub, open } = await start(2);
        const [maxBufferBytes, eventBytes] = [500_000, 20_000];
        await hub.publish('0', numbered(0, 200, eventBytes));
        await hub.publish('1', numbered(200, 400, eventBytes));
        const source = open({ maxBufferBytes, stopWhenCaughtUp: true });
        const sent = { 0: [], 1: [] };
        let restart;
        const restarted = new Promise((resolve) => {
          restart = resolve;
        });
        const send = ({ key, records }) => restarted.then(() => void sent[key].push(...records.map(numberOf)));
        const byPartition = groupByKey((_, { origin }) => origin.partitionId);
        const run = follow(source.pipe(byPartition, batchWindow(), sendBatches({ send }, { timeoutMs: 600_000 })));

        await until(() => source.snapshot().partitions.filter(({ state }) => state === 'waiting').length === 2);
        expect(source.snapshot().counts.events * eventBytes).toBeLessThanOrEqual(maxBufferBytes + 2 * eventBytes);
        restart();
        await run.ended;
        expect(sent).toEqual({ 0: range(0, 200), 1: range(200, 400) });
        expect(source.snapshot()).toMatchObject({ bufferedBytes: 0, counts: { made: 400, delivered: 400 } });
      });

      test('a budget smaller than one event still lets each through', async () => {
        const { hub, catchUp } = await start();
        await hub.publish('0', numbered(0, 5, 50_000));
        expect(await catchUp({ maxBufferBytes: 1000 })).toEqual(range(0, 5));
      });
    });
  });
}
