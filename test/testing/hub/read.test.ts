import { once } from 'node:events';
import { describe, expect, it } from 'vitest';
import { until } from '../../helpers/until.js';
import { connect, firstError, numbered, startHub, subscribe, texts } from './support.js';

const hubOf = (options = {}) => startHub({ hubs: { in: 1 }, ...options });

describe('where a reader starts', () => {
  async function hubWithHistory(options = {}) {
    const hub = await hubOf(options);
    hub.publish('in', ['a', 'b'], { enqueuedTime: new Date(1000) });
    hub.publish('in', ['c'], { enqueuedTime: new Date(2000) });
    return hub;
  }

  it.each([
    ['earliest', () => ({ offset: '-1' }), 'abcz'],
    ['latest', () => ({ offset: '@latest' }), 'z'],
    ['after an offset', ([, b]) => ({ offset: b.offset }), 'cz'],
    ['at an offset', ([, b]) => ({ offset: b.offset, isInclusive: true }), 'bcz'],
    ['after a sequence number', () => ({ sequenceNumber: 0 }), 'bcz'],
    ['after the last sequence number', () => ({ sequenceNumber: 2 }), 'z'],
    ['at a sequence number', () => ({ sequenceNumber: 2, isInclusive: true }), 'cz'],
    ['after a time', () => ({ enqueuedOn: new Date(1000) }), 'cz'],
  ])('%s', async (_name, position, expected) => {
    const hub = await hubWithHistory();
    const seen = subscribe(hub.connectionString, { startPosition: position(hub.events('in')) });
    await until(() => hub.readers().length === 1);
    hub.publish('in', ['z']);
    await until(() => texts(seen.events).includes('z'));
    expect(texts(seen.events).join('')).toBe(expected);
  });

  it.each([
    ["amqp.annotation.x-opt-offset > '99999'", 'com.microsoft:argument-error'],
    ["amqp.annotation.x-opt-sequence-number >= '3'", 'com.microsoft:argument-error'],
    ["amqp.annotation.x-opt-offset > 'soon'", 'com.microsoft:argument-error'],
    ['yesterday', 'amqp:not-allowed'],
  ])('refuses %s with an attach that has no source', async (selector, condition) => {
    const link = await (await connect(await hubWithHistory())).read({ selector });
    expect([link.source.value, link.error.condition]).toEqual([null, condition]);
  });

  it('takes its own offsets and refuses integers, when geo-replicated', async () => {
    const hub = await hubWithHistory({ geoReplicated: true });
    const { offset } = hub.events('in')[1];
    expect(Number(offset)).toBeNaN();
    const seen = subscribe(hub.connectionString, { startPosition: { offset } });
    await until(() => seen.events.length > 0);
    expect(texts(seen.events)).toEqual(['c']);
    const link = await (await connect(hub)).read({ selector: "amqp.annotation.x-opt-offset > '0'" });
    expect(link.error.condition).toBe('com.microsoft:georeplication:invalid-offset');
  });

  it('passes in silence over what aged out, before the attach or after it', async () => {
    const hub = await hubOf();
    hub.publish('in', numbered(200));
    hub.ageOut('in', { before: 70 });
    const link = await (await connect(hub)).read({
      selector: "amqp.annotation.x-opt-sequence-number > '3'",
      credit: 1,
    });
    await until(() => link.bodies.length === 1);
    hub.ageOut('in', { before: 199 });
    link.add_credit(5);
    await until(() => link.bodies.length === 2);
    expect(link.bodies).toEqual(['e70', 'e199']);
  });
});

describe('delivery', () => {
  it('sends no more than the credit, and a link with none holds up no other', async () => {
    const hub = await hubOf();
    hub.publish('in', numbered(5000));
    const client = await connect(hub);
    const [slow, fast] = [await client.read({ credit: 3 }), await client.read({ credit: 6000 })];
    await until(() => fast.bodies.length === 5000);
    expect([slow.bodies, fast.bodies]).toEqual([numbered(3), numbered(5000)]);
    expect(hub.readers().map(({ credit }) => credit)).toEqual([0, 1000]);
  });

  it('uses up the credit of a link that drains', async () => {
    const hub = await hubOf();
    hub.publish('in', ['a']);
    const link = await (await connect(hub)).read({ credit: 10 });
    link.drain_credit();
    await once(link, 'receiver_drained');
    expect([link.bodies, link.credit, hub.readers()[0].credit]).toEqual([['a'], 0, 0]);
  });

  it("keeps to a client's small frames and small session window", async () => {
    const hub = await hubOf();
    const bodies = numbered(20).map((text) => text.repeat(300));
    hub.publish('in', bodies);
    const link = await (await connect(hub, { max_frame_size: 512, session_buffer_size: 8 })).read();
    await until(() => link.bodies.length === 20);
    expect(link.bodies).toEqual(bodies);
  });

  it('leaves events in the log while a client does not read its socket', async () => {
    const hub = await startHub({ hubs: { in: 2 } });
    const stuck = await connect(hub);
    const link = await stuck.read();
    stuck.connection.socket.pause();
    hub.publish('in', Array(60).fill(Buffer.alloc(500_000)), { partitionId: '0' });
    const other = await (await connect(hub)).read({ group: 'other' });
    await until(() => other.bodies.length === 60);
    expect(hub.readers()[0].nextSequenceNumber).toBeLessThan(60);
    stuck.connection.socket.resume();
    await until(() => link.bodies.length === 60);
  });

  it('tells a reader that asks where the partition ends', async () => {
    const hub = await hubOf();
    hub.publish('in', numbered(3));
    const seen = subscribe(hub.connectionString, { trackLastEnqueuedEventProperties: true });
    await until(() => seen.events.length === 3);
    const { offset, enqueuedTime } = hub.events('in')[2];
    expect(seen.context.lastEnqueuedEventProperties).toMatchObject({
      sequenceNumber: 2,
      offset,
      enqueuedOn: enqueuedTime,
    });
  });

  it('knows only the consumer groups listed, in any letter case', async () => {
    const hub = await hubOf({ consumerGroups: ['Audit'] });
    const client = await connect(hub);
    for (const group of ['audit', '$default']) expect((await client.read({ group })).error).toBeUndefined();
    const error = await firstError(subscribe(hub.connectionString, { group: 'other' }));
    expect(error.code).toBe('MessagingEntityNotFoundError');
  });
});

describe('epochs', () => {
  it.each([
    [1, 2, 'first'],
    [0, 0, 'first'],
    [undefined, 0, 'first'],
    [2, 1, 'second'],
    [0, undefined, 'second'],
    [undefined, undefined, 'neither'],
  ])('%s then %s: %s loses', async (firstEpoch, secondEpoch, loser) => {
    const hub = await hubOf();
    const client = await connect(hub);
    const first = await client.read({ epoch: firstEpoch });
    const second = await client.read({ epoch: secondEpoch, group: '$DEFAULT' });
    const fate = (name) => (name === loser ? 'amqp:link:stolen' : undefined);
    expect([first.error?.condition, second.error?.condition]).toEqual([fate('first'), fate('second')]);
    expect(hub.readers()).toHaveLength(loser === 'neither' ? 2 : 1);
  });

  it('bind one group, and only while the link is attached', async () => {
    const hub = await hubOf();
    const client = await connect(hub);
    const owner = await client.read({ epoch: 5 });
    expect((await client.read({ group: 'other' })).error).toBeUndefined();
    owner.close();
    await until(() => hub.readers().length === 1);
    expect((await client.read()).error).toBeUndefined();
  });

  it('are listed with the readers, and a steal reaches the SDK', async () => {
    const hub = await hubOf();
    const seen = subscribe(hub.connectionString, { ownerLevel: 1 });
    await until(() => hub.readers()[0]?.credit > 0);
    expect(hub.readers('in')).toMatchObject([
      { hub: 'in', partitionId: '0', epoch: 1, identifier: expect.any(String) },
    ]);
    await (await connect(hub)).read({ epoch: 2 });
    expect((await firstError(seen)).code).toBe('ReceiverDisconnectedError');
  });

  it('refuses a sixth reader', async () => {
    const hub = await hubOf();
    const client = await connect(hub);
    for (let reader = 0; reader < 5; reader++) expect((await client.read()).error).toBeUndefined();
    expect((await firstError(subscribe(hub.connectionString))).code).toBe('QuotaExceededError');
  });
});
