import { once } from 'node:events';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { until } from '../../helpers/until.js';
import { connect, outcomeOf, producerOf, ROOT, sas, send, startHub, texts } from './support.js';

async function connected() {
  const hub = await startHub({ hubs: { in: 1, out: 1 } });
  const client = await connect(hub);
  // The hub answers in order, so after this the client has seen all that the hub had to say.
  const caughtUp = () => client.putToken(sas());
  return { hub, client, caughtUp, writer: await client.write() };
}

describe('injected faults', () => {
  it('throttles one hub, a number of times', async () => {
    const hub = await startHub();
    const producer = producerOf(hub.connectionString);
    hub.faults.throttle({ hub: 'in', times: 1 });
    await send(producerOf(hub.connectionString, 'out'), ['elsewhere']);
    await expect(send(producer, ['a'])).rejects.toMatchObject({ code: 'ServerBusyError', retryable: true });
    await send(producer, ['b']);
    expect(texts(hub.events('in'))).toEqual(['b']);
    expect(hub.stats()).toMatchObject({ sends: 2, rejectedSends: 1 });
  });

  it('rejects every nth send until it is ended', async () => {
    const { hub, writer } = await connected();
    const sendAll = (bodies) => Promise.all([...bodies].map((body) => outcomeOf(writer.send({ body }))));
    const end = hub.faults.rejectSends('amqp:internal-error', { every: 2 });
    expect(await sendAll('abcd')).toEqual(['accepted', 'amqp:internal-error', 'accepted', 'amqp:internal-error']);
    end();
    await sendAll('ef');
    expect(texts(hub.events('in')).join('')).toBe('acef');
  });

  it('stores a send at once and confirms it after the delay', async () => {
    const { hub, writer, caughtUp } = await connected();
    vi.useFakeTimers({ toFake: ['setTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    hub.faults.delayConfirms(500);
    const delivery = writer.send({ body: 'a' });
    await caughtUp();
    vi.advanceTimersByTime(499);
    await caughtUp();
    expect([hub.count('in'), delivery.remote_settled]).toEqual([1, false]);
    vi.advanceTimersByTime(1);
    await caughtUp();
    expect(delivery.remote_settled).toBe(true);
  });

  it('holds confirmations', async () => {
    const { hub, writer, caughtUp } = await connected();
    const end = hub.faults.holdConfirms();
    const delivery = writer.send({ body: 'a' });
    await caughtUp();
    expect([hub.count('in'), delivery.remote_settled]).toEqual([1, false]);
    end();
    expect(await outcomeOf(delivery)).toBe('accepted');
  });

  it('lands a held send after its client has gone', async () => {
    const { hub, writer, caughtUp } = await connected();
    const end = hub.faults.holdSends();
    for (const body of ['late', 'too']) writer.send({ body });
    await caughtUp();
    hub.faults.dropConnections();
    expect(hub.count('in')).toBe(0);
    end();
    expect(texts(hub.events('in'))).toEqual(['late', 'too']);
  });

  it('withholds credit from old links and new, and then grants it', async () => {
    const { hub, client, writer, caughtUp } = await connected();
    const end = hub.faults.withholdCredit({ hub: 'in' });
    const links = [writer, await client.write(), await client.write('out')];
    await caughtUp();
    expect(links.map((link) => link.sendable())).toEqual([false, false, true]);
    end();
    await caughtUp();
    expect(links.map((link) => link.sendable())).toEqual([true, true, true]);
  });

  it('silences the readers that are attached, and not the next', async () => {
    const { hub, client } = await connected();
    const silent = await client.read();
    const end = hub.faults.silenceReaders();
    hub.publish('in', ['a']);
    const next = await client.read();
    await until(() => next.bodies.length === 1);
    expect([silent.bodies, hub.readers()[0].credit]).toEqual([[], 1000]);
    end();
    await until(() => silent.bodies.length === 1);
  });

  it('detaches the links asked for', async () => {
    const { hub, client, writer, caughtUp } = await connected();
    const reader = await client.read();
    hub.faults.detachLinks({ only: 'readers' });
    await caughtUp();
    expect([reader.error.condition, writer.error, hub.readers()]).toEqual(['amqp:link:detach-forced', undefined, []]);
  });

  it.each([
    ['dropConnections', 'disconnected', undefined],
    ['closeConnections', 'connection_close', 'amqp:connection:forced'],
  ])('%s', async (fault, event, condition) => {
    const { hub, client } = await connected();
    await client.read();
    hub.faults[fault]();
    expect(hub.readers()).toEqual([]);
    await once(client.connection, event);
    expect(client.connection.error?.condition).toBe(condition);
  });

  it.each([
    ['withdraw', ROOT.name, 'amqp:unauthorized-access', 'UnauthorizedError'],
    ['disableHub', 'in', 'com.microsoft:entity-disabled', 'MessagingEntityDisabledError'],
  ])('%s(%s) detaches links and refuses new ones, until it is ended', async (fault, name, condition, code) => {
    const { hub, writer } = await connected();
    const end = hub.faults[fault](name);
    expect((await until(() => writer.error)).condition).toBe(condition);
    const producer = producerOf(hub.connectionString);
    await expect(send(producer, ['a'])).rejects.toMatchObject({ code });
    end();
    await send(producer, ['b']);
    expect(texts(hub.events('in'))).toEqual(['b']);
  });

  it('refuses a fault that could never fire', async () => {
    const { faults } = await startHub();
    expect(() => faults.throttle({ hub: 'nope' })).toThrow("'nope' could not be found");
    expect(() => faults.throttle({ time: 1 })).toThrow('did you mean times?');
    expect(() => faults.holdSends({ partitionId: 0 })).toThrow('partitionId');
    expect(() => faults.withdraw('nope')).toThrow('RootManageSharedAccessKey');
  });
});
