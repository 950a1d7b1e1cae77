import { once } from 'node:events';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { until } from '../../helpers/until.js';
import { connect, outcomeOf, producerOf, ROOT, sas, send, startHub, subscribe, texts } from './support.js';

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

  it('loses a held send to a partition that has been made anew, and keeps no room for it', async () => {
    const hub = await startHub({ hubs: { in: 1 }, maxRetainedBytes: 2000 });
    const client = await connect(hub);
    const writer = await client.write('in/Partitions/0');
    const end = hub.faults.holdSends();
    writer.send({ body: 'x'.repeat(1200) });
    await client.putToken(sas());
    hub.faults.recreateHub('in');
    end();
    hub.publish('in', ['fresh']);
    expect(texts(hub.events('in'))).toEqual(['fresh']);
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

  it('tells an end that trails the events, a number of times', async () => {
    const { hub } = await connected();
    const producer = producerOf(hub.connectionString);
    hub.publish('in', ['a', 'b', 'c']);
    hub.faults.trailPartitionReplies(1, { times: 1 });
    const lastOffset = async () => (await producer.getPartitionProperties('0')).lastEnqueuedOffset;
    const [, ...offsets] = hub.events('in').map(({ offset }) => offset);
    expect([await lastOffset(), await lastOffset()]).toEqual(offsets);
    hub.faults.trailPartitionReplies(9);
    expect(await producer.getPartitionProperties('0')).toMatchObject({ lastEnqueuedSequenceNumber: -1, isEmpty: true });
  });

  it('refuses management calls over the quota, until a second has passed', async () => {
    const { hub } = await connected();
    const producer = producerOf(hub.connectionString);
    hub.faults.limitManagementCalls(3);
    const ask = () => producer.getPartitionIds().then(String, ({ code }) => code);
    expect((await Promise.all([ask(), ask(), ask(), ask()])).sort()).toEqual(['0', '0', '0', 'ServerBusyError']);
    expect(hub.stats()).toMatchObject({ managementCalls: 4, refusedManagementCalls: 1 });
    await until(async () => (await ask()) === '0');
  });

  it('detaches one token link, and refuses a second of the other', async () => {
    const { hub, client } = await connected();
    hub.faults.detachTokenLink('replies');
    const second = client.connection.open_sender('$cbs');
    expect((await until(() => second.error)).condition).toBe('amqp:not-allowed');
    const replies = client.connection.open_receiver('$cbs');
    expect((await until(() => replies.source)).address).toBe('$cbs');
  });

  it('loses the tail in a failover, and gives what is new to a reader at a lost offset', async () => {
    const { hub } = await connected();
    hub.publish('in', ['a', 'b']);
    hub.publish('in', ['c']);
    const { offset } = hub.events('in')[2];
    hub.faults.failOver('in', 2);
    const reader = await (await connect(hub)).read({ selector: `amqp.annotation.x-opt-offset > '${offset}'` });
    hub.publish('in', ['d']);
    expect(hub.events('in').map(({ sequenceNumber, body }) => `${sequenceNumber}${body}`)).toEqual(['0a', '1d']);
    expect(await until(() => reader.bodies[0])).toBe('d');
  });

  it('makes a hub anew', async () => {
    const { hub, writer } = await connected();
    const producer = producerOf(hub.connectionString);
    const { createdOn } = await producer.getEventHubProperties();
    hub.publish('in', ['old']);
    hub.faults.recreateHub('in', 2);
    await until(() => writer.error);
    await send(producer, ['new']);
    expect(hub.events('in')).toMatchObject([{ sequenceNumber: 0, offset: '0', body: Buffer.from('new') }]);
    const anew = await producer.getEventHubProperties();
    expect([anew.createdOn > createdOn, anew.partitionIds]).toEqual([true, ['0', '1']]);
  });

  it('compacts to the last event of each key, and tells a null body from an empty one', async () => {
    const { hub } = await connected();
    const keyed = (partitionKey, body) => ({ partitionKey, body });
    hub.publish('in', [keyed('a', '1'), keyed('b', ''), keyed('a', '2'), 'no key', keyed('a', null)]);
    await producerOf(hub.connectionString).sendBatch([{ body: null }]);
    hub.compact('in');
    const kept = hub.events('in').map(({ sequenceNumber, hasNullBody }) => `${sequenceNumber} ${hasNullBody}`);
    expect(kept).toEqual(['1 false', '3 false', '4 true', '5 true']);
    const seen = subscribe(hub.connectionString);
    await until(() => seen.events.length === 4);
    expect(seen.events[2]).toMatchObject({ sequenceNumber: 4, body: null });
  });

  it('refuses a fault that could never fire', async () => {
    const { faults } = await startHub();
    expect(() => faults.throttle({ hub: 'nope' })).toThrow("'nope' could not be found");
    expect(() => faults.throttle({ time: 1 })).toThrow('did you mean times?');
    expect(() => faults.holdSends({ partitionId: 0 })).toThrow('partitionId');
    expect(() => faults.withdraw('nope')).toThrow('RootManageSharedAccessKey');
  });
});
