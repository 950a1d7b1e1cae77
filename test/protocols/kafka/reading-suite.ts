import kafkajs from 'kafkajs';
import { describe, expect, test, vi } from 'vitest';
import { fromEventHubs, handle, toEventHubs } from '../../../src/index.js';
import { quietLogger } from '../../helpers/kafka-hubs.js';
import { collect, watch } from '../../helpers/pipeline.js';
import { until } from '../../helpers/until.js';
import { attempt, opened, record } from '../../suites/sink-driver.js';
import { drive, position, values } from './driver.js';

const FETCH = 1;
const LIST_OFFSETS = 2;
/** Where the answer to a fetch has its first partition's error code. */
const errorAt = ({ topic }) => 32 + topic.length;

export function readingSuite(kafka) {
  describe('reading', () => {
    test('hands over only what is asked for, even from one large gzip batch', async () => {
      const hub = await kafka.createHub(1);
      const messages = values(500, 1000).map(({ body }) => ({ value: body }));
      await hub.produce(messages, { compression: kafkajs.CompressionTypes.GZIP });
      const reading = drive(hub, { maxReceiveEvents: 64 }).read('0', position(9), 2500);
      await until(() => reading.events.length > 0);
      expect(reading.texts()).toEqual(['10', '11', '12']);
      reading.receiver.request(1e6);
      expect(reading.events).toHaveLength(3);
      await until(() => reading.events.length === 490);
      expect(reading.largestDelivery).toBe(64);
    });

    test('a partition with no room holds up no other, and one with little room is not starved', async () => {
      const hub = await kafka.createHub(3);
      for (const id of '012') await hub.publish(id, values(30, 100_000));
      const member = drive(hub);
      const [full, roomy, tight] = [0, 1e8, 1].map((room, id) => member.read(`${id}`, position(-1), room));
      await until(() => roomy.events.length === 30 && tight.events.length > 0);
      expect([full.events.length, tight.events.length]).toEqual([0, 1]);
    });

    test('a small event does not keep the batches of other partitions alive', async () => {
      const hub = await kafka.createHub(2);
      await hub.publish('0', values(1));
      await hub.publish('1', values(1, 500_000));
      const member = drive(hub);
      const readings = [member.read('0'), member.read('1')];
      await until(() => readings.every(({ events }) => events.length === 1));
      expect(readings[0].events[0].value.buffer.buffer.byteLength).toBeLessThan(200);
    });

    test('a start that is yet to come passes over events until its first, and none after that or a checkpoint', async () => {
      const hub = await kafka.createHub(1);
      await kafka.broker.admin((admin) => {
        const configEntries = [{ name: 'message.timestamp.type', value: 'CreateTime' }];
        const type = kafkajs.ConfigResourceTypes.TOPIC;
        return admin.alterConfigs({ resources: [{ type, name: hub.topic, configEntries }] });
      });
      let fetches = 0;
      await kafka.editAnswers((apiKey) => {
        if (apiKey === FETCH) fetches++;
      });
      const startPosition = new Date(Date.now() + 1_800_000);
      const publish = (value, ms) => hub.produce([{ value, timestamp: String(startPosition.getTime() + ms) }]);
      const read = (stopAfterEvents) => {
        const source = fromEventHubs({ ...hub.options, startPosition, stopAfterEvents, logger: quietLogger });
        return collect(source.pipe(handle(async ({ value }) => value.text(), { concurrency: 1 })));
      };
      const reading = read(2);
      await until(() => fetches > 0);
      for (const [value, ms] of Object.entries({ early: -2, close: -1, first: 0, behind: -1 }))
        await publish(value, ms);
      expect(await reading).toEqual(['first', 'behind']);
      await publish('resumed', -1);
      expect(await read(1)).toEqual(['resumed']);
    });

    test('a cursor that has expired goes on from the oldest event, and one past the end fails', async () => {
      const hub = await kafka.createHub(1);
      await hub.publish('0', values(10));
      const partitions = [{ partition: 0, offset: '7' }];
      await kafka.broker.admin(async (admin) => {
        await admin.fetchTopicOffsets(hub.topic);
        await admin.deleteTopicRecords({ topic: hub.topic, partitions });
      });
      const { client, read } = drive(hub);
      expect(await client.partitionRange('0')).toMatchObject({ firstSequenceNumber: 7, last: position(9) });
      const expired = read('0', position(2));
      await until(() => expired.events.length === 3);
      expect(expired.texts()).toEqual(['7', '8', '9']);
      await expired.receiver.close();
      const beyond = read('0', position(50));
      expect(await until(() => beyond.failure)).toMatchObject({ code: 'position-out-of-range' });
      expect(await hub.committed()).toEqual([-1]);
    });

    test('a cursor past the end does not fail if the partition soon reaches it', async () => {
      const hub = await kafka.createHub(1);
      await hub.publish('0', values(2));
      let refusals = 0;
      await kafka.editAnswers((apiKey, answer) => {
        if (apiKey === FETCH && answer.readInt16BE(errorAt(hub)) !== 0) refusals++;
      });
      const reading = drive(hub).read('0', position(2));
      await until(() => refusals > 0);
      await hub.publish('0', values(2));
      await until(() => reading.events.length > 0 || reading.failure);
      expect([reading.failure, reading.events[0].sequenceNumber]).toEqual([undefined, 3]);
    });

    test('where a fetch past the end just waits, such a cursor fails, but not one that a trailing end only hides', async () => {
      const hub = await kafka.createHub(1);
      await hub.publish('0', values(10));
      await kafka.editAnswers((apiKey, answer) => {
        if (apiKey === FETCH) answer.writeInt16BE(0, errorAt(hub));
        if (apiKey === LIST_OFFSETS) answer.writeBigInt64BE(3n, answer.length - 8);
      });
      const hidden = drive(hub).read('0', position(7));
      await until(() => hidden.events.length === 2);
      const beyond = drive(hub).read('0', position(50));
      expect(await until(() => beyond.failure)).toMatchObject({ code: 'position-out-of-range' });
      expect(hidden.failure).toBeUndefined();
    });

    test('the markers of transactions are no events and no gaps, and the checkpoint passes them', async () => {
      const hub = await kafka.createHub(1);
      const send = async (producer) => {
        for (const value of ['a', 'b']) {
          const transaction = await producer.transaction();
          await transaction.send({ topic: hub.topic, messages: [{ value }] });
          await transaction.commit();
        }
      };
      await kafka.broker.producer(send, { transactionalId: hub.topic, idempotent: true, maxInFlightRequests: 1 });
      await until(
        async () => (await kafka.broker.admin((admin) => admin.fetchTopicOffsets(hub.topic)))[0].high === '4',
      );
      const read = async (options) => {
        const source = fromEventHubs({ ...hub.options, logger: quietLogger, stopWhenCaughtUp: true, ...options });
        const events = watch(source.events).outputs;
        const texts = await collect(source.pipe(handle(({ value }) => value.text())));
        expect(events.filter(({ type }) => type === 'gap' || type === 'stalled')).toEqual([]);
        return texts;
      };
      expect(await read({ startPosition: { sequenceNumber: 3 }, dryRun: true })).toEqual([]);
      expect(await read({ startPosition: 'earliest' })).toEqual(['a', 'b']);
      expect(await hub.committed()).toEqual([4]);
    });

    test('properties keep their types from the sink to the source, in a gzip batch too', async () => {
      const hub = await kafka.createHub(1);
      const properties = { text: 'abc', count: 7, share: 0.5, isOn: true, at: new Date(5), none: null };
      const sink = await opened(toEventHubs({ ...hub.sinkOptions, properties, batchCompression: 'gzip' }));
      const body = 'x'.repeat(10_000);
      await attempt(sink, [record(body, 'clé')]);
      const reading = drive(hub).read('0');
      const event = await until(() => reading.events[0]);
      expect([event.value.text(), event.partitionKey, event.properties]).toEqual([body, 'clé', properties]);
      expect(await hub.read()).toMatchObject([{ key: 'clé', body: Buffer.from(body) }]);
    });

    test("partitioner: 'murmur2' agrees with a Kafka producer", async () => {
      const hub = await kafka.createHub(5);
      const keys = ['7', 'ab', 'abc', 'abcd', 'device/42', 'héllo→世界'];
      await hub.produce(keys.map((key) => ({ key, value: 'theirs' })));
      const sink = await opened(toEventHubs({ ...hub.sinkOptions, partitioner: 'murmur2' }));
      await attempt(
        sink,
        keys.map((key) => record('ours', key)),
      );
      const events = await hub.read();
      const placed = (writer) =>
        Object.fromEntries(events.filter(({ body }) => `${body}` === writer).map((e) => [e.key, e.partitionId]));
      expect(Object.keys(placed('ours'))).toHaveLength(keys.length);
      expect(placed('ours')).toEqual(placed('theirs'));
    });

    test("an idle connection arms no timer, so kafkajs's loop is not running", async () => {
      const hub = await kafka.createHub(1);
      const { client } = drive(hub);
      const timers = vi.spyOn(globalThis, 'setTimeout');
      await client.partitionRange('0');
      const delays = timers.mock.calls.map(([, delayMs]) => delayMs);
      timers.mockRestore();
      expect(delays).toContain(18_000);
      expect(delays.filter((delayMs) => delayMs < 0)).toEqual([]);
    });

    test('a send that is aborted on a silent connection fails, and the next uses another', async () => {
      const hub = await kafka.createHub(1);
      const sink = await opened(toEventHubs(hub.sinkOptions));
      await attempt(sink, [record('first')]);
      kafka.silenceConnections();
      await expect(attempt(sink, [record('lost')], { signal: AbortSignal.timeout(50) })).rejects.toThrow();
      // The connection that asks for leaders is silent too, and costs an attempt of its own.
      await vi.waitFor(() => attempt(sink, [record('second')], { signal: AbortSignal.timeout(1000) }), 45_000);
      expect([...new Set((await hub.read()).map(({ body }) => `${body}`))]).toEqual(['first', 'second']);
    });

    test('closing leaves no connection open', async () => {
      const hub = await kafka.createHub(2);
      await hub.publish('0', values(1));
      const member = await drive(hub).join();
      const reading = member.read('0');
      await until(() => reading.events.length === 1);
      expect(kafka.connections()).toBeGreaterThan(0);
      await member.close();
      await until(() => kafka.connections() === 0);
    });
  });
}
