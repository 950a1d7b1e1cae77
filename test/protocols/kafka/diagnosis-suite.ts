import { once } from 'node:events';
import { connect as connectTls, createServer } from 'node:tls';
import { inspect } from 'node:util';
import kafkajs from 'kafkajs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { resolveConnection } from '../../../src/azure/connection.js';
import { toEventHubs } from '../../../src/index.js';
import { kafkaChecks } from '../../../src/protocols/kafka/transport.js';
import { until } from '../../helpers/until.js';
import { attempt, opened, record } from '../../suites/sink-driver.js';
import { drive } from './driver.js';

const { AclResourceTypes, AclOperationTypes } = kafkajs;
const PRODUCE = 0;
const FIND_COORDINATOR = 10;
const POLICY_VIOLATION = 44;

function identity(lifetimeSeconds) {
  const exp = Math.floor(Date.now() / 1000) + lifetimeSeconds;
  const parts = [{ alg: 'none' }, { sub: 'app', exp }].map((part) => Buffer.from(JSON.stringify(part)));
  const token = `${parts.map((part) => part.toString('base64url')).join('.')}.`;
  const credential = { getToken: async () => ({ token, expiresOnTimestamp: exp * 1000 }) };
  return { token, options: { connectionString: undefined, namespace: 'localhost', credential } };
}

export function diagnosisSuite(kafka) {
  /** Resolves to the error, once it has been searched for secrets. */
  async function failureOf(work, ...secrets) {
    const error = await work.then(
      () => expect.unreachable('It should have failed.'),
      (thrown) => thrown,
    );
    const shown = inspect(error, { depth: 20, showHidden: true });
    for (const secret of [kafka.broker.key, ...secrets]) expect(shown).not.toContain(secret);
    return error;
  }

  async function check(hub, settings = {}) {
    const checks = kafkaChecks(resolveConnection('test', { ...hub.options, ...settings }), hub.groupId);
    onTestFinished(() => checks.close());
    const lines = [];
    for (const { name, run } of checks.steps) lines.push(`${name}: ${await run()}`);
    return lines;
  }

  describe('diagnosis', () => {
    test('a connection test has a line for each step, and joins no group', async () => {
      const hub = await kafka.createHub(2);
      expect(await check(hub, identity(3600).options)).toEqual([
        'sign-in: signed in with credential',
        `hub: ${hub.topic} has 2 partitions`,
        expect.stringMatching(/^consumer group: .* has offsets for 0 of 2$/),
      ]);
      const { groups } = await kafka.broker.admin((admin) => admin.listGroups());
      expect(groups.map(({ groupId }) => groupId)).not.toContain(hub.groupId);
    });

    test('a wrong key', async () => {
      const hub = await kafka.createHub(1);
      const connectionString = hub.options.connectionString.replace(kafka.broker.key, 'd3Jvbmcta2V5');
      const error = await failureOf(check(hub, { connectionString }), 'd3Jvbmcta2V5');
      expect(error).toMatchObject({ code: 'unauthorized', kind: 'access', setting: 'connectionString' });
    });

    test('a token that is refused', async () => {
      const { token, options } = identity(-60);
      const error = await failureOf(check(await kafka.createHub(1), options), token);
      expect(error).toMatchObject({ code: 'unauthorized', setting: 'credential' });
      expect(error.message).toContain('refused the token');
    });

    test('a missing hub, which asking does not create', async () => {
      const hub = await kafka.createHub(1);
      const reading = await failureOf(check(hub, { eventHub: 'missing' }));
      const sending = await failureOf(opened(toEventHubs({ ...hub.sinkOptions, eventHub: 'missing' })));
      for (const error of [reading, sending])
        expect(error).toMatchObject({ code: 'hub-not-found', setting: 'eventHub' });
      expect(await kafka.broker.admin((admin) => admin.listTopics())).not.toContain('missing');
    });

    test('a key without Send, and an identity without the role to read', async () => {
      const hub = await kafka.createHub(1);
      await kafka.deny(AclResourceTypes.TOPIC, hub.topic, AclOperationTypes.WRITE);
      await kafka.deny(AclResourceTypes.TOPIC, hub.topic, AclOperationTypes.READ);
      const reading = drive(hub, identity(3600).options).read('0');
      expect(await until(() => reading.failure)).toMatchObject({
        code: 'unauthorized',
        setting: 'Azure Event Hubs Data Receiver',
      });
      const error = await failureOf(attempt(await opened(toEventHubs(hub.sinkOptions)), [record('a')]));
      expect(error).toMatchObject({ code: 'unauthorized', kind: 'access', setting: 'connectionString' });
      expect(error.cure).toMatch(/Send right.*Basic/);
    });

    test('a group that is not ours to use', async () => {
      const hub = await kafka.createHub(1);
      await kafka.deny(AclResourceTypes.GROUP, hub.groupId, AclOperationTypes.ALL);
      const isRefused = () => check(hub).catch((error) => error.code === 'unauthorized');
      await until(async () => (await isRefused()) === true);
      expect((await failureOf(drive(hub).join())).message).toContain(`consumer group "${hub.groupId}"`);
    });

    test('an identity that is cut off when it asks for its group, as Event Hubs does to one with no role', async () => {
      const hub = await kafka.createHub(1);
      const { server, ca } = kafka.broker.certificates;
      const gate = createServer(server, (client) => {
        const upstream = connectTls({ host: '127.0.0.1', port: kafka.broker.port, ca: ca.cert });
        upstream.on('error', () => {}).pipe(client.on('error', () => {}));
        client.on('data', (request) =>
          request.readInt16BE(4) === FIND_COORDINATOR ? upstream.end() : upstream.write(request),
        );
      });
      await once(gate.listen(0, '127.0.0.1'), 'listening');
      onTestFinished(() => void gate.close());
      const { token, options } = identity(3600);
      const error = await failureOf(check(hub, { ...options, brokers: [`127.0.0.1:${gate.address().port}`] }), token);
      expect(error).toMatchObject({ code: 'unauthorized', setting: 'Azure Event Hubs Data Receiver' });
    });

    test('a group whose members deal partitions another way', async () => {
      const hub = await kafka.createHub(1);
      const consumer = kafka.broker.client.consumer({ groupId: hub.groupId, maxWaitTimeInMs: 50 });
      onTestFinished(() => consumer.disconnect());
      await consumer.subscribe({ topic: hub.topic });
      await consumer.run({ eachMessage: async () => {} });
      expect(await failureOf(drive(hub).join())).toMatchObject({ code: 'group-incompatible', kind: 'fatal' });
    });

    test('a batch that the hub finds too large', async () => {
      const topic = `small-${Date.now()}`;
      await kafka.broker.createTopic(1, topic, { 'max.message.bytes': '1000' });
      const sink = await opened(toEventHubs({ ...kafka.broker.options, eventHub: topic }));
      expect(await failureOf(attempt(sink, [record('x'.repeat(2000))]))).toMatchObject({ code: 'message-too-large' });
    });

    test('a request is as large as the endpoint takes, and one that maxBytes has made larger names it', async () => {
      const hub = await kafka.createHub(1);
      const records = [record('x'.repeat(1_046_000)), record('x'.repeat(1_046_528))];
      await attempt(await opened(toEventHubs(hub.sinkOptions)), records);
      expect(records[1].outcome).toMatch(/^Too large.* 1046528\b/);
      expect((await hub.read()).map(({ body }) => body.length)).toEqual([1_046_000]);
      const raised = await opened(toEventHubs({ ...hub.sinkOptions, maxBytes: 2 ** 21 }));
      const error = await failureOf(attempt(raised, [record('x'.repeat(1_100_000))]));
      expect(error).toMatchObject({ setting: 'maxBytes', cure: expect.stringContaining('Dedicated') });
    });

    test('a wait that the endpoint asks for is kept, and goes with its refusal', async () => {
      const hub = await kafka.createHub(1);
      const answeredAt = [];
      await kafka.editAnswers((apiKey, answer) => {
        if (apiKey !== PRODUCE || answeredAt.push(performance.now()) > 2) return;
        answer.writeInt32BE(1500, answer.length - 4);
        if (answeredAt.length === 2) answer.writeInt16BE(POLICY_VIOLATION, answer.length - 30);
      });
      const sink = await opened(toEventHubs(hub.sinkOptions));
      await attempt(sink, [record('a')]);
      const error = await failureOf(attempt(sink, [record('b')]));
      expect(answeredAt[1] - answeredAt[0]).toBeGreaterThan(1490);
      expect(error).toMatchObject({ code: 'server-busy', kind: 'throttled' });
      expect(error.retryAfterMs).toBeGreaterThan(1000);
    });

    test('a compression that cannot be read is named, and does not hide the end of the partition', async () => {
      const topic = await kafka.broker.createTopic(1, `lz4-${Date.now()}`, { 'compression.type': 'lz4' });
      await kafka.broker.producer((producer) => producer.send({ topic, messages: [{ value: 'a' }] }));
      const { client, read } = drive(await kafka.createHub(1), { eventHub: topic });
      expect((await client.partitionRange('0')).last.sequenceNumber).toBe(0);
      const reading = read('0');
      const { code, message } = await until(() => reading.failure);
      expect([code, message]).toEqual(['unreadable-batch', expect.stringMatching(/offset 0 .* lz4/)]);
    });

    test('an untrusted certificate, and a closed port, which the next broker makes up for', async () => {
      const hub = await kafka.createHub(1);
      expect(await failureOf(check(hub, { tls: undefined }))).toMatchObject({ code: 'certificate-untrusted' });
      const vacated = createServer();
      await once(vacated.listen(0, '127.0.0.1'), 'listening');
      const closed = `127.0.0.1:${vacated.address().port}`;
      await once(vacated.close(), 'close');
      expect(await failureOf(check(hub, { brokers: [closed] }))).toMatchObject({
        code: 'unreachable',
        setting: 'brokers',
      });
      expect(await check(hub, { brokers: [closed, ...hub.options.brokers] })).toHaveLength(3);
    });
  });
}
