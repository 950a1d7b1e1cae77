import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { toEventHubs } from '../../../src/index.js';
import { canRunKafka } from '../../helpers/kafka.mjs';
import { useKafka } from '../../helpers/kafka-hubs.js';
import { until } from '../../helpers/until.js';
import { attempt, opened, record } from '../../suites/sink-driver.js';
import { drive, values } from './driver.js';

const DEDICATED_BYTES = 20 * 2 ** 20;
const DEDICATED = { 'socket.request.max.bytes': DEDICATED_BYTES, 'message.max.bytes': DEDICATED_BYTES };

describe.runIf(canRunKafka('silent connections and large requests over Kafka'))('over Kafka', () => {
  const kafka = useKafka({ properties: DEDICATED });

  test('reading, the group and sending each notice silence within 20 s, and pay for it once', async () => {
    const [hub, unsettled] = [await kafka.createHub(1), await kafka.createHub(2)];
    const sink = await opened(toEventHubs(hub.sinkOptions));
    await attempt(sink, [record('before')]);
    const member = await drive(hub, { heartbeatIntervalMs: undefined }).join();
    const reader = drive(hub);
    const reading = reader.read('0');
    await until(() => reading.events.length === 1);
    const delivered = new AbortController();
    const delivery = once(delivered.signal, 'abort');
    const slow = await drive(unsettled).join(() => delivery);
    const joining = drive(unsettled).join();
    await until(() => slow.recalled.length > 0);

    kafka.silenceConnections();
    delivered.abort();
    const silencedAt = performance.now();
    const timed = async (work) => ({ code: (await work).code, ms: performance.now() - silencedAt });
    const noticed = await Promise.all([
      timed(until(() => reading.failure)),
      timed(until(() => member.failures[0])),
      timed(attempt(sink, [record('lost')]).catch((error) => error)),
    ]);
    expect(noticed.map(({ code }) => code)).toEqual(['timeout', 'timeout', 'timeout']);
    expect(Math.max(...noticed.map(({ ms }) => ms))).toBeLessThan(20_000);

    await attempt(sink, [record('after')]);
    const again = reader.read('0');
    await until(() => again.events.length === 2);
    await member.commit('0', 1);
    expect([again.texts(), member.revoked, (await joining).owned.size]).toEqual([['before', 'after'], [], 1]);
    expect(performance.now() - silencedAt).toBeLessThan(30_000);
  });

  test('with maxBytes raised, an event of 20 MB is sent and read', async () => {
    const hub = await kafka.createHub(1);
    const sink = await opened(toEventHubs({ ...hub.sinkOptions, maxBytes: DEDICATED_BYTES }));
    await attempt(
      sink,
      values(1, 20_000_000).map(({ body }) => record(body)),
    );
    const reading = drive(hub).read('0');
    expect((await until(() => reading.events[0])).value.byteLength).toBe(20_000_000);
  });
});
