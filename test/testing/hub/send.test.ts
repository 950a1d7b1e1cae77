import { EventHubBufferedProducerClient } from '@azure/event-hubs';
import rhea from 'rhea';
import { describe, expect, it } from 'vitest';
import { until } from '../../helpers/until.js';
import { closedAtEnd, connect, numbered, outcomeOf, producerOf, send, startHub, subscribe, texts } from './support.js';

const BATCH_FORMAT = 0x80013700;

describe('sending to the local hub', () => {
  it('gives back every byte and property, of an event that spans frames too', async () => {
    const hub = await startHub();
    const body = Buffer.from(Array.from({ length: 900_000 }, (_, index) => index % 251));
    const fields = { contentType: 'a/b', messageId: 'm', correlationId: 'c', properties: { n: -7, text: 'é' } };
    await producerOf(hub.connectionString).sendBatch([{ body, ...fields }, { body: Buffer.alloc(0) }], {
      partitionKey: 'beta',
    });

    const seen = subscribe(hub.connectionString);
    await until(() => seen.events.length === 2);
    for (const [first, second] of [seen.events, hub.events('in')]) {
      expect(first).toMatchObject({ ...fields, partitionKey: 'beta', sequenceNumber: 0, offset: '0' });
      expect(body.equals(first.body)).toBe(true);
      expect(second.body).toHaveLength(0);
      expect(Number(second.offset)).toBeGreaterThan(body.length);
    }
  });

  it.each([
    ['a', 32, 18],
    ['A', 32, 18],
    ['7', 32, 29],
    ['key1', 32, 1],
    ['device-9', 32, 31],
    ['Straße', 32, 2],
    ['a😀b', 32, 22],
    ['é', 32, 8],
    ['alpha', 4, 2],
    ['device/42', 4, 3],
    ['0123456789ab', 8, 5],
    ['0123456789abc', 8, 0],
    ['p127522', 3, 2],
    ['p21116', 6, 3],
  ])('puts the key %s, of %i partitions, on %i as the service does', async (partitionKey, partitions, expected) => {
    const hub = await startHub({ hubs: { in: partitions } });
    await send(producerOf(hub.connectionString), ['sent'], { partitionKey });
    hub.publish('in', ['published'], { partitionKey });
    expect(texts(hub.events('in', String(expected)))).toEqual(['sent', 'published']);
  });

  it('keeps a batch whole, and takes partitions in turn for those with no key', async () => {
    const hub = await startHub({ hubs: { in: 2 } });
    const producer = producerOf(hub.connectionString, 'IN');
    for (const batch of ['ab', 'cd', 'ef']) await send(producer, [...batch]);
    await send(producer, ['g'], { partitionId: '1' });
    expect(['0', '1'].map((id) => texts(hub.events('in', id)).join(''))).toEqual(['abef', 'cdg']);
  });

  it('announces its size limit, and holds it to the byte', async () => {
    const hub = await startHub({ maxMessageBytes: 1000 });
    const producer = producerOf(hub.connectionString);
    expect((await producer.createBatch()).maxSizeInBytes).toBe(1000);
    const overhead = 56;
    await expect(send(producer, ['x'.repeat(1001 - overhead)])).rejects.toMatchObject({ code: 'MessageTooLargeError' });
    await send(producer, ['x'.repeat(1000 - overhead)]);
    expect(hub.count('in')).toBe(1);
  });

  it('names a missing hub and a missing partition as the SDK expects', async () => {
    const { connectionString } = await startHub();
    await expect(send(producerOf(connectionString, 'nope'), ['a'])).rejects.toMatchObject({
      code: 'MessagingEntityNotFoundError',
    });
    await expect(send(producerOf(connectionString), ['a'], { partitionId: '4' })).rejects.toMatchObject({
      code: 'ArgumentOutOfRangeError',
    });
  });

  it('keeps granting credit', async () => {
    const hub = await startHub({ hubs: { in: 1 } });
    const link = await (await connect(hub)).write();
    for (const body of numbered(1500)) link.send({ body });
    await until(() => hub.count('in') === 1500);
    expect(texts(hub.events('in'))).toEqual(numbered(1500));
  });

  it("replaces the stamps on an event that is sent on, and gives it its batch's key", async () => {
    const hub = await startHub({ hubs: { in: 1 } });
    const link = await (await connect(hub)).write();
    const { encode, data_sections } = rhea.message;
    const event = encode({ body: 'a', message_annotations: { 'x-opt-sequence-number': 99, 'x-opt-offset': '99' } });
    const batch = encode({ body: data_sections([event]), message_annotations: { 'x-opt-partition-key': 'k' } });
    expect(await outcomeOf(link.send(batch, undefined, BATCH_FORMAT))).toBe('accepted');
    expect(hub.events('in')).toMatchObject([{ sequenceNumber: 0, offset: '0', partitionKey: 'k' }]);
  });

  it('keeps the own key of each event in a batch for one partition', async () => {
    const hub = await startHub();
    const link = await (await connect(hub)).write('in/Partitions/1');
    const { encode, data_sections } = rhea.message;
    const events = [...'aaba'].map((key) => encode({ body: 'x', message_annotations: { 'x-opt-partition-key': key } }));
    await outcomeOf(link.send(encode({ body: data_sections([...events, encode({})]) }), undefined, BATCH_FORMAT));
    expect(hub.events('in', '1').map(({ partitionKey }) => partitionKey)).toEqual([...'aaba', undefined]);
  });

  it('rejects a damaged batch whole, and accepts its neighbours', async () => {
    const hub = await startHub({ hubs: { in: 1 } });
    const link = await (await connect(hub)).write();
    const { encode, data_sections } = rhea.message;
    const good = encode({ body: 'good' });
    const batches = [[good], [good, good.subarray(0, -1)], [Buffer.from('text')], [good]];
    const sent = batches.map((events) => link.send(encode({ body: data_sections(events) }), undefined, BATCH_FORMAT));
    const outcomes = await Promise.all(sent.map(outcomeOf));
    expect(outcomes).toEqual(['accepted', 'amqp:decode-error', 'amqp:decode-error', 'accepted']);
    expect(hub.count('in')).toBe(2);
  });

  it("stores an idempotent producer's repeated send once", async () => {
    const hub = await startHub({ hubs: { in: 1 } });
    const errors = [];
    const producer = closedAtEnd(
      new EventHubBufferedProducerClient(hub.connectionString, 'in', {
        enableIdempotentRetries: true,
        maxWaitTimeInMs: 10,
        retryOptions: { maxRetries: 20, retryDelayInMs: 10, timeoutInMs: 1000 },
        onSendEventsErrorHandler: async ({ error }) => void errors.push(error),
      }),
    );
    const confirm = hub.faults.holdConfirms();
    await producer.enqueueEvent({ body: Buffer.from('a') });
    await until(() => hub.count('in') === 1);
    // The first try's confirmation stays held until a retry has been seen.
    hub.faults.throttle({ times: 1 });
    await until(() => hub.stats().rejectedSends === 1);
    confirm();
    await producer.enqueueEvent({ body: Buffer.from('b') });
    await until(() => hub.count('in') > 1 || errors.length > 0);
    expect({ errors, stored: texts(hub.events('in')) }).toEqual({ errors: [], stored: ['a', 'b'] });
  });
});
