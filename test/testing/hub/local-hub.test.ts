import { once } from 'node:events';
import { connect as connectSocket } from 'node:net';
import { describe, expect, it } from 'vitest';
import { startLocalHub } from '../../../src/testing/index.js';
import { connect, numbered, producerOf, send, startHub, texts } from './support.js';

describe('startLocalHub', () => {
  it('describes a hub, and the partitions added to it', async () => {
    const hub = await startHub({ hubs: { in: 2 } });
    const producer = producerOf(hub.connectionString);
    expect(await producer.getEventHubProperties()).toMatchObject({ name: 'in', partitionIds: ['0', '1'] });
    hub.addPartitions('in', 1);
    expect(await producer.getPartitionIds()).toEqual(['0', '1', '2']);
    await expect(producer.getPartitionProperties('3')).rejects.toMatchObject({ code: 'ArgumentOutOfRangeError' });
  });

  it('describes a partition that is new, written, and aged out', async () => {
    const hub = await startHub({ hubs: { in: 1 } });
    const producer = producerOf(hub.connectionString);
    const describesAs = async (beginningSequenceNumber, lastEnqueuedSequenceNumber, lastEnqueuedOffset, isEmpty) =>
      expect(await producer.getPartitionProperties('0')).toMatchObject({
        beginningSequenceNumber,
        lastEnqueuedSequenceNumber,
        lastEnqueuedOffset,
        isEmpty,
      });
    await describesAs(-1, -1, '-1', true);
    hub.publish('in', numbered(300));
    const { offset } = hub.events('in')[299];
    hub.ageOut('in', { before: 200 });
    await describesAs(200, 299, offset, false);
    hub.ageOut('in');
    await describesAs(300, 299, offset, true);
  });

  it('publishes text, bytes and JSON, all or none', async () => {
    const hub = await startHub({ hubs: { in: 1 }, maxMessageBytes: 200 });
    hub.publish('in', ['é', Buffer.from('b'), { body: { n: 1 }, properties: { p: 'q' } }]);
    expect(() => hub.publish('in', ['fits', 'x'.repeat(200)])).toThrow('exceeds the limit (200 bytes)');
    expect(() => hub.publish('in', ['fits', { category: 'a bare record' }])).toThrow('{ body }');
    expect(() => hub.publish('in', 'one text')).toThrow('a list');
    expect(texts(hub.events('in'))).toEqual(['é', 'b', '{"n":1}']);
    expect(hub.events('in')[2].properties).toEqual({ p: 'q' });
  });

  it('ages out the oldest events, of whichever hub, to stay within its bound', async () => {
    const hub = await startHub({ hubs: { in: 1, out: 1 }, maxRetainedBytes: 100_000 });
    const body = Buffer.alloc(9000);
    hub.publish('out', [body], { enqueuedTime: new Date(0) });
    for (let event = 0; event < 50; event++) hub.publish('in', [body]);
    expect(hub.events('out')).toEqual([]);
    expect(hub.events('in').map((event) => event.sequenceNumber)).toEqual([40, 41, 42, 43, 44, 45, 46, 47, 48, 49]);
    expect(hub.count('in')).toBe(50);
  });

  it.each([
    [{ hubs: { in: 0 } }, 'hubs.in'],
    [{ hubs: {} }, 'at least one hub'],
    [{ hubs: { 'a/b': 1 } }, 'letters, digits'],
    [{ hubs: { in: 1, IN: 1 } }, 'letter case'],
    [{ maxRetainedByte: 1 }, 'did you mean maxRetainedBytes?'],
    [{ tls: { cert: 'not PEM', key: 'not PEM' } }, 'tls: '],
  ])('refuses %j', async (options, words) => {
    await expect(startLocalHub(options)).rejects.toMatchObject({
      code: 'invalid-option',
      message: expect.stringContaining(words),
    });
  });

  it('says when its port is taken, and frees it on close with clients attached', async () => {
    const hub = await startLocalHub();
    await (await connect(hub)).read();
    await expect(startLocalHub({ port: hub.port })).rejects.toMatchObject({ code: 'port-in-use' });
    await hub.close();
    expect((await startHub({ port: hub.port })).connectionString).toBe(hub.connectionString);
  });

  it.each([
    ['another protocol', Buffer.from('PING\r\nPING\r\n')],
    ['a frame that is too large', Buffer.from('414d515000010000ffffffff02000000', 'hex')],
    ['a damaged frame', Buffer.from('414d5150000100000000000b02000000005310', 'hex')],
  ])('hangs up on %s, and serves the next client', async (_name, bytes) => {
    const hub = await startHub();
    const socket = connectSocket(hub.port, '127.0.0.1').resume();
    socket.write(bytes);
    await once(socket, 'close');
    await send(producerOf(hub.connectionString), ['a']);
    expect(hub.count('in')).toBe(1);
  });
});
