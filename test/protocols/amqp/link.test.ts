import { once } from 'node:events';
import rhea from 'rhea';
import { describe, expect, it, onTestFinished } from 'vitest';
import { createAmqpClient } from '../../../src/protocols/amqp/client.js';
import { until } from '../../helpers/until.js';
import { MB, numbered, openClient, read, startHub, startTap } from './support.js';

async function start(options = {}) {
  const hub = await startHub();
  const tap = await startTap(hub.port);
  return {
    hub,
    tap,
    client: openClient(createAmqpClient, { connectionString: hub.connectionStringFor(tap) }, options),
  };
}

describe('our own link', () => {
  it('says that it has opened only if the hub accepts it', async () => {
    const { client } = await start();
    const [accepted, refused] = [read(client), read(client, { after: { sequenceNumber: 7 } })];
    await until(() => accepted.opened > 0 && refused.errors.length > 0);
    expect([accepted.opened, refused.opened]).toEqual([1, 0]);
  });

  it.each(['requests', 'replies'])(
    'attaches, and disturbs no other, after the link for token %s is detached',
    async (side) => {
      const { hub, client } = await start();
      const first = read(client);
      await until(() => first.opened);
      hub.faults.detachTokenLink(side);
      hub.publish('in', ['a', 'b']);
      await until(() => first.events.length === 1);
      const second = read(client, { partitionId: '1' });
      await until(() => second.events.length + second.errors.length > 0);
      expect([first.errors, second.errors, hub.stats().connections]).toEqual([[], [], 1]);
    },
  );

  it('reads frames however the network cuts them', async () => {
    const { hub, tap, client } = await start();
    let queue = Promise.resolve();
    let cuts = 0;
    tap.toClient = (socket, chunk) => {
      queue = queue.then(async () => {
        for (let at = 0; at < chunk.length; ) {
          const size = [1, 1, 1, 2, 3, 5, 7, 90, 400][cuts++ % 9];
          socket.write(chunk.subarray(at, at + size));
          at += size;
          await new Promise(setImmediate);
        }
      });
    };
    const bodies = [...numbered(200), 'x'.repeat(70_000), 'last'];
    hub.publish('in', bodies, { partitionId: '0' });
    const reader = read(client);
    await until(() => reader.events.length === bodies.length);
    expect(reader.texts()).toEqual(bodies);
  });

  it('keeps alive little more than the bytes that it counts, though partitions share the socket', async () => {
    const { hub, client } = await start({ maxReceiveEvents: 7 });
    hub.publish('in', numbered(3000, 20), { partitionId: '0' });
    hub.publish('in', numbered(300, 40_000), { partitionId: '1' });
    const readers = ['0', '1'].map((partitionId) => read(client, { partitionId }));
    await until(() => readers[0].events.length + readers[1].events.length === 3300);
    for (const batch of readers.flatMap(({ batches }) => batches)) {
      const kept = [...new Set(batch.map(({ value }) => value.buffer.buffer))];
      const sum = (items) => items.reduce((total, { byteLength }) => total + byteLength, 0);
      expect(sum(kept)).toBeLessThanOrEqual((sum(batch) * 8) / 7);
    }
  });

  it('holds no more credit than its room allows, once it has seen the sizes', async () => {
    const { hub, client } = await start();
    hub.publish('in', numbered(100, MB / 2), { partitionId: '0' });
    const reader = read(client, { freeBytes: 4 * MB });
    await until(() => reader.events.length === 100);
    await client.partitionIds();
    expect(hub.readers()[0].credit).toBeGreaterThan(0);
    expect(hub.readers()[0].credit).toBeLessThanOrEqual(8);
  });

  it('waits for a batch to fill, if told to', async () => {
    const { hub, client } = await start({ maxReceiveEvents: 3, receiveWaitMs: 600_000 });
    const reader = read(client);
    for (const [n, body] of numbered(3).entries()) {
      hub.publish('in', [body], { partitionId: '0' });
      await until(() => hub.readers()[0]?.nextSequenceNumber === n + 1);
      await client.partitionIds();
    }
    expect(reader.batches.map(({ length }) => length)).toEqual([3]);
  });

  it.each([
    ['the wait is over', 10, 64 * MB],
    ['it has no room for more', 600_000, 1],
  ])('hands over a short batch when %s', async (_, receiveWaitMs, freeBytes) => {
    const { hub, client } = await start({ maxReceiveEvents: 3, receiveWaitMs });
    hub.publish('in', ['a'], { partitionId: '0' });
    const reader = read(client, { freeBytes });
    await until(() => reader.events.length > 0);
    expect(reader.texts()).toEqual(['a']);
  });

  it.each([
    ['a frame with an impossible size', 'ffffffff02000000'],
    ['a frame that is not AMQP', '0000000c0200000001020304'],
  ])('ends the connection at %s, and skips no event', async (_, damage) => {
    const { hub, tap, client } = await start();
    hub.publish('in', ['a'], { partitionId: '0' });
    const reader = read(client);
    await until(() => reader.events.length === 1);
    const pass = tap.toClient;
    tap.toClient = (socket, chunk) => {
      tap.toClient = pass;
      pass(socket, Buffer.concat([Buffer.from(damage, 'hex'), chunk]));
      hub.publish('in', ['c'], { partitionId: '0' });
    };
    hub.publish('in', ['b'], { partitionId: '0' });
    await until(() => reader.errors.length > 0);
    expect([reader.texts(), reader.errors]).toMatchObject([['a'], [{ retryable: true }]]);
  });

  it('accepts what a peer sends unsettled, past the size of its session', async () => {
    const total = 5000;
    const peer = rhea.create_container();
    const counts = { sent: 0, accepted: 0 };
    peer.on('disconnected', () => {});
    for (const event of ['sender_open', 'receiver_open']) {
      peer.on(event, ({ sender, receiver }) => (sender ?? receiver).set_source((sender ?? receiver).source));
    }
    peer.on('message', ({ connection, message }) => {
      const replies = connection.find_sender(({ name }) => name === message.reply_to);
      replies.send({ correlation_id: message.message_id, application_properties: { 'status-code': 202 } });
    });
    peer.on('sendable', ({ sender }) => {
      while (sender.source.address !== '$cbs' && sender.sendable() && counts.sent < total) {
        sender.send({ body: `${counts.sent}`, message_annotations: { 'x-opt-sequence-number': counts.sent++ } });
      }
    });
    peer.on('accepted', ({ sender }) => {
      if (sender.source.address !== '$cbs') counts.accepted++;
    });
    const server = peer.listen({ host: '127.0.0.1', port: 0 });
    await once(server, 'listening');
    onTestFinished(() => void server.close());
    const connectionString = `Endpoint=sb://127.0.0.1:${server.address().port};SharedAccessKeyName=a;SharedAccessKey=b;UseDevelopmentEmulator=true`;
    const reader = read(openClient(createAmqpClient, { connectionString }));
    await until(() => counts.accepted === total);
    expect(reader.texts()).toEqual(numbered(total));
  });
});
