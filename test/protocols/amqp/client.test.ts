import { describe, expect, it } from 'vitest';
import { createAmqpClient } from '../../../src/protocols/amqp/client.js';
import { createSdkClient } from '../../../src/protocols/amqp/sdk/client.js';
import { NULL_BODY } from '../../../src/records/payload.js';
import { startNode } from '../../helpers/process.js';
import { until } from '../../helpers/until.js';
import { MB, numbered, openClient, read, startHub, startTap } from './support.js';

describe.each([
  ['createAmqpClient', createAmqpClient],
  ['createSdkClient', createSdkClient],
])('%s', (name, create) => {
  async function start(options = {}, hubOptions = {}) {
    const hub = await startHub(hubOptions);
    const open = (more = {}) => openClient(create, { connectionString: hub.connectionString }, { ...options, ...more });
    return { hub, open, client: open() };
  }

  it('tells the range of a partition that is new, written, cut and emptied', async () => {
    const { hub, client } = await start();
    expect(await client.partitionIds()).toEqual(['0', '1']);
    expect(await client.partitionRange('0')).toEqual({
      firstSequenceNumber: 0,
      last: { sequenceNumber: -1, offset: '-1' },
      lastEnqueuedTime: undefined,
      hubCreatedAt: expect.any(Number),
    });
    for (const body of numbered(5)) hub.publish('in', [body], { partitionId: '0' });
    const { offset, enqueuedTime } = hub.events('in', '0')[4];
    const written = {
      last: { sequenceNumber: 4, offset },
      lastEnqueuedTime: enqueuedTime,
      hubCreatedAt: expect.any(Number),
    };
    expect(await client.partitionRange('0')).toEqual({ ...written, firstSequenceNumber: 0 });
    hub.ageOut('in', { before: 2 });
    expect(await client.partitionRange('0')).toEqual({ ...written, firstSequenceNumber: 2 });
    hub.ageOut('in');
    expect(await client.partitionRange('0')).toEqual({ ...written, firstSequenceNumber: 5 });
  });

  it('asks when the hub was made only once while a link is attached', async () => {
    const { hub, client } = await start();
    read(client);
    await until(() => hub.readers().length === 1);
    for (let poll = 0; poll < 5; poll++) await client.partitionRange('0');
    expect(hub.stats().managementCalls).toBe(6);
  });

  it.each(['attached', 'closed', 'cut'])('notices a hub that was made anew while its link was %s', async (state) => {
    const { hub, client } = await start();
    const createdAt = async () => (await until(() => client.partitionRange('0').catch(() => false))).hubCreatedAt;
    const reader = read(client);
    await until(() => hub.readers().length === 1);
    const former = await createdAt();
    if (state === 'closed') await reader.receiver.close();
    if (state === 'cut') hub.faults.dropConnections();
    if (state === 'cut') await until(() => reader.errors.length > 0);
    expect(await createdAt()).toBe(former);
    hub.faults.recreateHub('in');
    if (state === 'attached') await until(() => reader.errors.length > 0);
    expect(await createdAt()).toBeGreaterThan(former);
  });

  it.each([false, true])('starts after an offset, a sequence number or a time (geo-replicated: %s)', async (geo) => {
    const { hub, client } = await start({}, { geoReplicated: geo });
    for (const n of [0, 1, 2, 3])
      hub.publish('in', [`${n}`], { partitionId: '0', enqueuedTime: new Date(1000 * n + 1) });
    const { offset } = hub.events('in', '0')[0];
    const cursors = [
      {},
      { offset, sequenceNumber: 2 },
      { offset: '', sequenceNumber: 1 },
      { enqueuedTime: new Date(2001) },
    ];
    const readers = cursors.map((after) => read(client, { after }));
    await until(() => readers.every((reader) => reader.texts().includes('3')));
    expect(readers.map((reader) => reader.texts().join(''))).toEqual(['0123', '123', '23', '3']);
  });

  it('shows every field of an event', async () => {
    const { hub, client } = await start();
    const properties = { text: 'é', number: -5, bytes: Buffer.from([0, 255]), when: new Date(5) };
    const system = { contentType: 'text/plain', messageId: 'm', correlationId: 'c' };
    hub.publish('in', [{ body: '1e400', partitionKey: 'k', properties, ...system }], { partitionId: '1' });
    const reader = read(client, { partitionId: '1' });
    await until(() => reader.events.length === 1);
    const { offset, enqueuedTime } = hub.events('in')[0];
    expect(reader.texts()).toEqual(['1e400']);
    expect(reader.events[0]).toMatchObject({ hub: 'in', partitionId: '1', sequenceNumber: 0, offset, enqueuedTime });
    expect(reader.events[0]).toMatchObject({ partitionKey: 'k', properties, systemProperties: system });
  });

  it('tells a null body from an empty one', async () => {
    const { hub, client } = await start();
    hub.publish('in', [{ body: null }, '', 'null'], { partitionId: '0' });
    const reader = read(client);
    await until(() => reader.events.length === 3);
    expect(reader.events.map(({ value }) => (value === NULL_BODY ? null : value.text()))).toEqual([null, '', 'null']);
  });

  it('reads on a new connection after a detach as not allowed', async () => {
    const { hub, client } = await start();
    hub.publish('in', ['a'], { partitionId: '0' });
    const broken = read(client);
    await until(() => broken.events.length === 1);
    hub.faults.detachLinks({ condition: 'amqp:not-allowed' });
    expect(await until(() => broken.errors[0])).toMatchObject({ code: 'request-refused', kind: 'access' });
    const next = read(client);
    await until(() => next.events.length === 1);
    expect(hub.stats().connections).toBe(2);
  });

  it('reads events of every size whole and in order, in batches no larger than asked', async () => {
    const { hub, client } = await start({ maxReceiveEvents: 500 });
    const sizes = [0, 1, 255, 256, 65_400, 65_536, 1_000_000, ...Array(5000).fill(30), 200_000];
    const bodies = sizes.map((size, n) => Buffer.alloc(size, `${n},`));
    hub.publish('in', bodies, { partitionId: '0' });
    const reader = read(client);
    await until(() => reader.events.length === bodies.length);
    expect(reader.events.findIndex(({ value }, n) => !value.bytes.equals(bodies[n]))).toBe(-1);
    expect(Math.max(...reader.batches.map(({ length }) => length))).toBeLessThanOrEqual(500);
  });

  it('stops when the bytes asked for have come, and goes on when asked again', async () => {
    const { hub, client } = await start();
    hub.publish('in', numbered(6, 300_000), { partitionId: '0' });
    const reader = read(client, { freeBytes: 1, keepAsking: false });
    await until(() => reader.events.length > 0);
    await client.partitionRange('0');
    expect(reader.events).toHaveLength(1);
    reader.receiver.request(64 * MB);
    await until(() => reader.events.length === 6);
  });

  it('sends an epoch only when exclusive, and tells a steal from a refusal', async () => {
    const { hub, open } = await start();
    const trial = read(open());
    await until(() => hub.readers().length === 1);
    expect(hub.readers()[0].epoch).toBeUndefined();
    const first = read(open({ exclusive: true }));
    await until(() => trial.errors.length > 0);
    expect(hub.readers()).toMatchObject([{ epoch: 0 }]);
    const refused = read(open());
    await until(() => refused.errors.length > 0);
    read(open({ exclusive: true }));
    await until(() => first.errors.length > 0);
    const codes = [trial, refused, first].map(({ errors }) => errors.map(({ code }) => code));
    expect(codes).toEqual([['partition-stolen'], ['group-held'], ['partition-stolen']]);
  });

  it.each([
    ['position-out-of-range', {}, { after: { sequenceNumber: 7 } }],
    ['consumer-group-not-found', { consumerGroup: 'missing' }, {}],
    ['partition-not-found', {}, { partitionId: '9' }],
  ])('reports %s', async (code, options, where) => {
    const { client } = await start(options, { consumerGroups: [] });
    const reader = read(client, where);
    await until(() => reader.errors.length > 0);
    expect(reader.errors).toMatchObject([{ code }]);
  });

  it.each([
    ['unauthorized', (text) => ({ connectionString: text.replace('SAS_KEY_VALUE', 'wrong-key') })],
    ['hub-not-found', (text) => ({ connectionString: text, eventHub: 'missing' })],
    ['unreachable', (text) => ({ connectionString: text.replace(/:\d+/, ':9') })],
  ])('reports %s, from a call and from a receiver', async (code, signIn) => {
    const client = openClient(create, signIn((await startHub()).connectionString));
    await expect(client.partitionIds()).rejects.toMatchObject({ code });
    const reader = read(client);
    await until(() => reader.errors.length > 0);
    expect(reader.errors).toMatchObject([{ code }]);
  });

  it.each(['dropConnections', 'closeConnections', 'detachLinks'])('fails once on %s, then works', async (fault) => {
    const { hub, client } = await start();
    hub.publish('in', ['a'], { partitionId: '0' });
    await client.partitionIds();
    const broken = read(client);
    await until(() => broken.events.length === 1);
    hub.faults[fault]();
    await until(() => broken.errors.length > 0);
    await broken.receiver.close();
    hub.publish('in', ['b'], { partitionId: '0' });
    const next = read(client, { after: { sequenceNumber: 0 } });
    await until(() => next.events.length === 1);
    expect((await client.partitionRange('0')).last.sequenceNumber).toBe(1);
    expect([broken.texts(), next.texts()]).toEqual([['a'], ['b']]);
    expect(broken.errors).toMatchObject([{ code: 'connection-lost', retryable: true }]);
  });

  it('gives up on a socket that has gone silent, and opens another', async () => {
    const hub = await startHub();
    const tap = await startTap(hub.port);
    const client = openClient(create, { connectionString: hub.connectionStringFor(tap) }, { timeoutMs: 1500 });
    const answers = () => client.partitionIds().catch(() => false);
    await until(answers);
    const pass = tap.toClient;
    let silenced;
    tap.toClient = (socket, chunk) => {
      silenced ??= socket;
      if (socket !== silenced) pass(socket, chunk);
    };
    await expect(client.partitionIds()).rejects.toMatchObject({ code: 'timeout' });
    await until(answers);
  });

  it('ends calls in flight when closed, and refuses later ones', async () => {
    const { client } = await start();
    const inFlight = expect(client.partitionIds()).rejects.toThrow('closed');
    await client.close();
    await inFlight;
    await expect(client.partitionIds()).rejects.toThrow('closed');
  });

  it('leaves no link behind and says nothing more, at whatever point a receiver is closed', async () => {
    const { hub, client } = await start();
    hub.publish('in', numbered(2000), { partitionId: '0' });
    const closed = [];
    for (let turns = 0; turns < 16; turns++) {
      const reader = read(client);
      for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
      closed.push({ reader, heard: reader.events.length });
      await reader.receiver.close();
    }
    await client.partitionIds();
    await until(() => hub.readers().length === 0);
    for (const { reader, heard } of closed) expect([reader.events.length, reader.errors]).toEqual([heard, []]);
  });

  it.each(['open', 'silent'])('lets the process end once closed, with a hub that is %s', async (state) => {
    const hub = await startHub();
    const tap = await startTap(hub.port);
    hub.publish('in', ['a'], { partitionId: '0' });
    const dist = (path) => JSON.stringify(new URL(`../../../dist/${path}.js`, import.meta.url).href);
    const run = startNode([
      '--input-type=module',
      '--eval',
      `const { resolveConnection } = await import(${dist('azure/connection')});
      const { ${name} } = await import(${dist(`protocols/amqp/${create === createSdkClient ? 'sdk/client' : 'client'}`)});
      const connection = resolveConnection('test', { connectionString: process.argv[1], eventHub: 'in' });
      const client = ${name}({ connection, consumerGroup: '$Default', identifier: 'x', timeoutMs: 600_000 });
      await client.partitionIds();
      client.openReceiver('0', {}, { events: () => console.log('read'), failed() {} }).request(1e6);
      await process.stdin.toArray();
      client.partitionIds().catch(() => {});
      client.openReceiver('1', {}, { events() {}, failed() {} });
      setImmediate(() => client.close());`,
      hub.connectionStringFor(tap),
    ]);
    await until(() => run.stdout + run.stderr);
    if (state === 'silent') tap.toClient = () => {};
    run.child.stdin.end();
    expect(await run.ended).toMatchObject({ code: 0, stdout: 'read\n', stderr: '' });
  });
});
