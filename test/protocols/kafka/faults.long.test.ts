import { fileURLToPath } from 'node:url';
import { lastValueFrom, Subject, tap } from 'rxjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { batchWindow, fromEventHubs, fromValues, groupByKey, sendBatches, toEventHubs } from '../../../src/index.js';
import { startLocalHub } from '../../../src/testing/index.js';
import { canRunKafka } from '../../helpers/kafka.mjs';
import { quietLogger, useKafka } from '../../helpers/kafka-hubs.js';
import { startNode } from '../../helpers/process.js';
import { startTokenServer } from '../../helpers/token-server.mjs';
import { until as untilWithin } from '../../helpers/until.js';

const RELAY = fileURLToPath(new URL('relay.mjs', import.meta.url));
const PARTITIONS = 4;
const KEYS = 12;
const SESSION_MS = 6000;

const until = (condition) => untilWithin(condition, 240_000);
const range = (length) => Array.from({ length }, (_, n) => n);

/** The first arrivals of each key are its events, all of them, in order. */
function expectNothingLost(arrivals, count) {
  const firsts = [...new Set(arrivals)];
  expect(firsts).toHaveLength(count);
  for (const key of range(KEYS)) {
    const ofKey = (n) => n % KEYS === key;
    expect(firsts.filter(ofKey)).toEqual(range(count).filter(ofKey));
  }
}

describe.runIf(canRunKafka('the fault tests over Kafka'))('over Kafka', () => {
  const kafka = useKafka();

  async function hubs() {
    const [input, output] = [await kafka.createHub(PARTITIONS), await kafka.createHub(PARTITIONS)];
    const source = { ...input.options, sessionTimeoutMs: SESSION_MS, heartbeatIntervalMs: 500 };
    const pair = {
      input,
      source,
      sink: output.sinkOptions,
      count: 0,
      async publish(count, padding = 200) {
        const message = (n) => ({
          partition: n % PARTITIONS,
          value: JSON.stringify({ key: n % KEYS, n, padding: 'x'.repeat(padding) }),
        });
        await input.produce(range(count).map((index) => message(pair.count + index)));
        pair.count += count;
      },
      committedCount: async () => (await input.committed()).reduce((sum, next) => sum + Math.max(next, 0), 0),
      untilCommitted: () => until(async () => (await pair.committedCount()) >= pair.count),
      expectAllRelayed: async () =>
        expectNothingLost(
          (await output.read()).map(({ body }) => JSON.parse(body).n),
          pair.count,
        ),
    };
    return pair;
  }

  function relay(pair, { source = {}, sink = toEventHubs(pair.sink) } = {}) {
    const drainOn = new Subject();
    const records = fromEventHubs({
      ...pair.source,
      startPosition: 'earliest',
      logger: quietLogger,
      drainOn,
      ...source,
    });
    const run = { records, events: [], sent: 0 };
    records.events.subscribe((event) => run.events.push(event));
    const ended = lastValueFrom(
      records.pipe(
        groupByKey('$.key'),
        batchWindow({ lingerMs: 10 }),
        sendBatches(sink, { timeoutMs: 600_000 }),
        tap(({ count }) => {
          run.sent += count;
        }),
      ),
    );
    onTestFinished(() => drainOn.next('stop'));
    return Object.assign(run, {
      owned: () => records.snapshot().partitions.length,
      drain() {
        drainOn.next('stop');
        return ended;
      },
    });
  }

  test('nothing is lost across kill -9', async () => {
    const pair = await hubs();
    const start = () => {
      const source = { ...pair.source, maxBufferBytes: 2 ** 20, checkpointIntervalMs: 1 };
      return startNode([RELAY], { env: { RELAY_OPTIONS: JSON.stringify({ source, sink: pair.sink }) } });
    };
    for (const _ of range(3)) {
      const before = await pair.committedCount();
      await pair.publish(20_000);
      const { child, ended } = start();
      await until(async () => (await pair.committedCount()) > before);
      child.kill('SIGKILL');
      expect((await ended).signal).toBe('SIGKILL');
    }
    await pair.publish(100);
    const last = start();
    await pair.untilCommitted();
    last.child.kill('SIGTERM');
    expect((await last.ended).code).toBe(0);
    await pair.expectAllRelayed();
  });

  test.each(['SIGTERM', 'SIGKILL'])('nothing is lost when the broker is restarted with %s', async (signal) => {
    const pair = await hubs();
    await pair.publish(20_000);
    const run = relay(pair, { source: { maxBufferBytes: 200_000 } });
    await until(() => run.sent > 1000);
    await kafka.broker.stop(signal);
    await until(() => run.events.some(({ type }) => type === 'retrying'));
    await kafka.broker.start();
    await pair.publish(1000);
    await pair.untilCommitted();
    await run.drain();
    await pair.expectAllRelayed();
  });

  test('nothing is lost while a second member joins and leaves', async () => {
    const pair = await hubs();
    const publishUntil = (condition) => until(() => pair.publish(200).then(condition));
    const first = relay(pair);
    await publishUntil(() => first.sent > 0);
    const second = relay(pair);
    await publishUntil(() => second.sent > 500 && first.owned() === 2 && second.owned() === 2);
    await Promise.all([second.drain(), publishUntil(() => first.owned() === PARTITIONS)]);
    await pair.untilCommitted();
    await first.drain();
    await pair.expectAllRelayed();
  });

  test('a member that is cut off loses its partitions, knows it, and comes back', async () => {
    const pair = await hubs();
    const run = relay(pair);
    await pair.publish(1000);
    await pair.untilCommitted();
    const cutting = setInterval(kafka.dropConnections, 1);
    onTestFinished(() => clearInterval(cutting));
    await until(async () => run.owned() === 0 && (await pair.input.members()).length === 0);
    clearInterval(cutting);
    await pair.publish(1000);
    await pair.untilCommitted();
    await run.drain();
    await pair.expectAllRelayed();
  });

  test('a sink that stalls past the session timeout costs neither memory nor the membership', async () => {
    const pair = await hubs();
    const [count, padding, maxBufferBytes] = [6000, 20_000, 4 * 2 ** 20];
    await pair.publish(count, padding);
    const arrivals = [];
    const goOn = new Subject();
    const stall = lastValueFrom(goOn, { defaultValue: undefined });
    const send = ({ values }) => stall.then(() => void arrivals.push(...values.map((value) => value.json().n)));
    const receivedBefore = kafka.bytesToClients();
    const run = relay(pair, { source: { maxBufferBytes }, sink: { send } });
    await until(() => run.records.snapshot().partitions.some(({ state }) => state === 'waiting'));
    const members = await pair.input.members();
    const stalledAt = Date.now();
    await until(() => Date.now() > stalledAt + 2.5 * SESSION_MS);

    // It cannot hold what it was never sent: the budget, the inboxes, and one fetch for each partition, of 120 MB.
    expect(kafka.bytesToClients() - receivedBefore).toBeLessThan(2 * maxBufferBytes + 2 * PARTITIONS * 2 ** 20);
    expect(members).toHaveLength(1);
    expect(await pair.input.members()).toEqual(members);
    expect(await pair.committedCount()).toBe(0);
    goOn.complete();
    await pair.untilCommitted();
    expect(run.events.filter(({ type }) => type === 'lost')).toEqual([]);
    await run.drain();
    expect(arrivals).toHaveLength(count);
    expectNothingLost(arrivals, count);
  });

  test.each(['service-principal', 'managed-identity'])(
    'reading and sending outlast three tokens of a %s',
    async (flow) => {
      const { server, ca } = kafka.broker.certificates;
      const tokens = await startTokenServer({ ...server, ca: ca.cert, lifetimeSeconds: 6 });
      onTestFinished(() => tokens.close());
      if (flow === 'managed-identity') Object.assign(process.env, tokens.env);
      const identity =
        flow === 'managed-identity' ? { managedIdentity: true } : { servicePrincipal: tokens.servicePrincipal };
      const signIn = { connectionString: undefined, namespace: 'localhost', ...identity };
      const pair = await hubs();
      const run = relay(pair, { source: signIn, sink: toEventHubs({ ...pair.sink, ...signIn }) });
      for (const _ of range(4)) {
        const sentBefore = run.sent;
        await until(() => pair.publish(KEYS).then(() => run.sent > sentBefore));
        const { expiresAt } = tokens.issued.at(-1);
        await until(() => pair.publish(KEYS).then(() => Date.now() > expiresAt));
      }
      await pair.untilCommitted();
      await run.drain();
      await pair.expectAllRelayed();
      const asked = new Set(tokens.issued.map((issued) => `${issued.flow} ${issued.scope}`));
      expect([...asked]).toEqual([`${flow} https://localhost/.default`]);
    },
  );

  test('a key lands on the same partition as over AMQP, where the service routes it', async () => {
    const keys = ['a', 'A', '7', 'Straße', 'a😀b', ...range(200).map((n) => `device/${n}`)];
    const send = (options) =>
      lastValueFrom(
        fromValues(keys).pipe(
          groupByKey((key) => key),
          sendBatches(toEventHubs(options)),
        ),
      );
    const placed = (events) => Object.fromEntries(events.map(({ body, partitionId }) => [body, partitionId]));
    const [overKafka, overAmqp] = [await kafka.createHub(7), await startLocalHub({ hubs: { out: 7 } })];
    onTestFinished(() => overAmqp.close());
    await send(overKafka.sinkOptions);
    await send({ connectionString: overAmqp.connectionString, eventHub: 'out' });
    expect(overAmqp.count('out')).toBe(keys.length);
    expect(placed(await overKafka.read())).toEqual(placed(overAmqp.events('out')));
  });
});
