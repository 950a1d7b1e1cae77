import { EventHubProducerClient } from '@azure/event-hubs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { WebSocket } from 'ws';
import { makeCertificates } from '../../helpers/certificates.mjs';
import { until } from '../../helpers/until.js';
import {
  closedAtEnd,
  connect,
  firstError,
  jwt,
  noRetries,
  outcomeOf,
  producerOf,
  ROOT,
  sas,
  send,
  startHub,
  subscribe,
  texts,
} from './support.js';

const UNAUTHORIZED = 'amqp:unauthorized-access';
const keys = { sender: { key: 's', rights: ['send'] }, reader: { key: 'r', rights: ['listen'] } };

describe('tokens', () => {
  it.each([
    ['a wrong key', () => sas({ ...ROOT, key: 'wrong' }), 'InvalidSignature'],
    ['an unknown key name', () => sas({ ...ROOT, name: 'constructor' }), 'InvalidSignature'],
    ['an expired signature', () => sas(ROOT, 'sb://localhost/', Date.now() - 5000), 'ExpiredToken'],
    ["another hub's signature", () => sas(ROOT, 'sb://localhost/i'), 'InvalidAudience'],
    ['a bearer token for storage', () => jwt({ aud: 'https://storage.azure.com' }), 'InvalidAudience'],
    ['an expired bearer token', () => jwt({ exp: 1 }), 'ExpiredToken'],
    ['text that is no token', () => 'hello', 'MalformedToken'],
  ])('refuses %s', async (_name, token, reason) => {
    const client = await connect(await startHub(), { token: null });
    expect(await client.putToken(token(), 'in')).toEqual({
      'status-code': 401,
      'status-description': expect.stringContaining(reason),
      'error-condition': 'com.microsoft:auth-failed',
    });
    expect((await client.write()).error.condition).toBe(UNAUTHORIZED);
  });

  it('lets a token open only the hub that it was put for', async () => {
    const client = await connect(await startHub(), { token: null });
    await client.putToken(sas(), 'IN');
    expect((await client.write('amqps://localhost/in/Partitions/1')).error).toBeUndefined();
    expect((await client.write('out')).error.condition).toBe(UNAUTHORIZED);
  });

  it('takes a ready signature, with which the SDK skips SASL', async () => {
    const hub = await startHub();
    const endpoint = `Endpoint=sb://${hub.namespace};UseDevelopmentEmulator=true`;
    await send(producerOf(`${endpoint};SharedAccessSignature=${sas()}`), ['a']);
    expect(hub.count('in')).toBe(1);
  });

  it('holds each key to its rights', async () => {
    const hub = await startHub({ keys });
    const [sender, reader] = ['sender', 'reader'].map((keyName) => hub.connectionStringFor({ keyName }));
    await send(producerOf(sender), ['a'], { partitionId: '0' });
    await expect(send(producerOf(reader), ['b'])).rejects.toThrow("'Send' claim");
    expect((await firstError(subscribe(sender))).message).toContain("'Listen' claim");
    const seen = subscribe(reader);
    await until(() => seen.events.length === 1);
  });

  it.each([
    [['Azure Event Hubs Data Owner'], [true, true]],
    [['Azure Event Hubs Data Sender'], [true, false]],
    [['Azure Event Hubs Data Receiver'], [false, true]],
    [['Reader'], [false, false]],
  ])('holds the roles %j to their rights', async (roles, allowed) => {
    const client = await connect(await startHub(), { token: jwt({ roles }) });
    expect([await client.write(), await client.read()].map(({ error }) => !error)).toEqual(allowed);
  });

  it('detaches a link when its token lapses, unless it was renewed', async () => {
    const hub = await startHub();
    const [lapsing, renewing] = [await connect(hub), await connect(hub)];
    const [lost, kept] = [await lapsing.write(), await renewing.write()];
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const token = sas(ROOT, 'sb://localhost/', Date.now() + 5000);
    await Promise.all([renewing.putToken(token), renewing.putToken(sas()), lapsing.putToken(token)]);
    vi.advanceTimersByTime(6000);
    vi.useRealTimers();
    expect((await until(() => lost.error)).condition).toBe(UNAUTHORIZED);
    expect(await outcomeOf(kept.send({ body: 'a' }))).toBe('accepted');
  });

  it('refuses a second pair of $cbs links', async () => {
    const client = await connect(await startHub());
    expect((await client.write('$cbs')).error.condition).toBe('amqp:not-allowed');
  });
});

describe('TLS and WebSockets', () => {
  const { ca, server, client } = makeCertificates();
  const tls = { cert: server.cert, key: server.key };
  const overWebSocket = (webSocketConstructorOptions) => ({
    webSocketOptions: { webSocket: WebSocket, webSocketConstructorOptions },
  });

  it('serves AMQP over TLS', async () => {
    const hub = await startHub({ tls });
    const link = await (await connect(hub, { transport: 'tls', ca: ca.cert, servername: 'localhost' })).write();
    expect(await outcomeOf(link.send({ body: 'a' }))).toBe('accepted');
  });

  it('serves the SDK over a WebSocket, signed in with a credential', async () => {
    const hub = await startHub({ tls });
    const token = jwt({ roles: ['Azure Event Hubs Data Sender'] });
    const credential = { getToken: async () => ({ token, expiresOnTimestamp: Date.now() + 3_600_000 }) };
    const options = overWebSocket({ ca: ca.cert });
    const producer = closedAtEnd(
      new EventHubProducerClient(hub.namespace, 'in', credential, { ...noRetries(), ...options }),
    );
    const body = 'x'.repeat(700_000);
    await send(producer, [body], { partitionId: '0' });
    const seen = subscribe(hub.connectionString, { client: options });
    await until(() => seen.events.length === 1);
    expect(texts(seen.events)).toEqual([body]);
  });

  it('lets in only clients with a certificate, when it has their authority', async () => {
    const hub = await startHub({ tls: { ...tls, clientCa: ca.cert } });
    const sendWith = (options) => send(producerOf(hub.connectionString, 'in', overWebSocket(options)), ['a']);
    await expect(sendWith({ ca: ca.cert })).rejects.toThrow();
    expect(hub.stats().connections).toBe(0);
    await sendWith({ ca: ca.cert, cert: client.cert, key: client.key });
    expect(hub.count('in')).toBe(1);
  });
});
