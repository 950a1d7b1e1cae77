import { describe, expect, onTestFinished, test } from 'vitest';
import { startLocalHub } from '../../src/testing/index.js';
import { until } from '../helpers/until.js';
import { NAMES, startFleet } from './fleet.js';

/** One partition of ten events, with a checkpoint blob as another consumer left it. */
async function takeOver(metadataFor, hubOptions = {}) {
  const fleet = await startFleet(1, hubOptions);
  const bodies = fleet.publish(10);
  const metadata = metadataFor(fleet.hub.events('in').map(({ offset }) => offset));
  await fleet.containerClient.getBlockBlobClient(`${NAMES.join('/')}/checkpoint/0`).upload('', 0, { metadata });
  return { ...fleet, bodies };
}

describe.each([
  ['numeric offsets', {}],
  ['a geo-replicated hub', { geoReplicated: true }],
])('with %s', (_, hubOptions) => {
  test.each([
    ['both halves', (offsets) => ({ offset: offsets[6], sequencenumber: '6' })],
    ['only an offset', (offsets) => ({ offset: offsets[6], sequencenumber: '-9223372036854775808' })],
    ['only a sequence number', () => ({ offset: 'no offset', sequencenumber: '6' })],
  ])('resumes after a checkpoint that has %s', async (_, metadataFor) => {
    const { join, bodies, store, hub } = await takeOver(metadataFor, hubOptions);
    const replica = join('a', { stopWhenCaughtUp: true, startPosition: 'latest' });
    expect(await replica.ended).toBe('completed');
    expect(replica.seen).toEqual(bodies.slice(7));
    const { offset } = hub.events('in').at(-1);
    expect(await store.listCheckpoints(...NAMES)).toMatchObject([{ offset, sequenceNumber: 9 }]);
  });
});

test('an offset from before geo-replication gives way to its sequence number', async () => {
  const { join, bodies } = await takeOver(() => ({ offset: '384', sequencenumber: '6' }), { geoReplicated: true });
  const replica = join('a', { stopWhenCaughtUp: true });
  expect(await replica.ended).toBe('completed');
  expect(replica.seen).toEqual(bodies.slice(7));
});

test('a crash before an added partition’s first event is done skips nothing, even with startPosition latest', async () => {
  const { join, publish, hub, ownedBy } = await startFleet(1);
  const stuck = join('a', { startPosition: 'latest', work: () => new Promise(() => {}), drainTimeoutMs: 1 });
  await until(() => hub.readers().length === 1);
  hub.addPartitions('in', 1);
  const bodies = publish(3, ['1']);
  await until(() => stuck.seen.length === 3);
  expect(await stuck.drain()).toMatchObject({ code: 'drain-timeout' });
  await until(async () => (await ownedBy('a')).length === 0);
  const next = join('b', { startPosition: 'latest', stopWhenCaughtUp: true });
  expect(await next.ended).toBe('completed');
  expect(next.seen).toEqual(bodies);
});

describe.each([
  ['past the end', () => ({ offset: '999999', sequencenumber: '500' }), /500\b.*\b9\b/],
  ['past the end, by its offset alone', () => ({ offset: '999999' }), /999999\b.*\b9\b/],
  ['older than the retention', (offsets) => ({ offset: offsets[1], sequencenumber: '1' }), /\b1\b.*\b4\b/],
])('a checkpoint %s', (_, metadataFor, bothPositions) => {
  async function start(onCheckpointOutOfRange) {
    const fleet = await takeOver(metadataFor);
    fleet.hub.ageOut('in', { before: 4 });
    return { ...fleet, replica: fleet.join('a', { onCheckpointOutOfRange }) };
  }

  test('fails, and stays', async () => {
    const { replica } = await start('fail');
    expect(await replica.ended).toMatchObject({
      setting: 'onCheckpointOutOfRange',
      message: expect.stringMatching(bothPositions),
    });
    expect([replica.seen, replica.saved]).toEqual([[], []]);
  });

  test.each([
    ['earliest', 4],
    ['latest', 10],
  ])('is reported, and replaced by %s', async (policy, first) => {
    const { replica, hub, publish, bodies, store } = await start(policy);
    await until(() => hub.readers().length === 1);
    bodies.push(...publish(1));
    await until(() => replica.seen.includes('0/10'));
    expect(await replica.drain()).toBe('completed');
    expect(replica.seen).toEqual(bodies.slice(first));
    expect(replica.warnings).toContainEqual(expect.stringMatching(bothPositions));
    expect(await store.listCheckpoints(...NAMES)).toMatchObject([{ sequenceNumber: 10 }]);
  });
});

test('the failure of a store of your own is reported without the signature that it quotes', async () => {
  const { join } = await startFleet(1);
  const fail = () => Promise.reject(new Error('GET https://account.example/leases?sv=1&sig=c2VjcmV0 failed'));
  const checkpoints = { listOwnership: fail, claimOwnership: fail, listCheckpoints: fail, updateCheckpoint: fail };
  const { code, message } = await join('a', { checkpoints }).ended;
  expect([code, message]).toEqual(['checkpoint-store-failed', expect.stringContaining('?[redacted] failed')]);
});

describe('a processor host’s lease', () => {
  test.each([
    ['from before any event', `${NAMES.join('/')}/0`, () => ({ Offset: '-1', SequenceNumber: 0 }), 0],
    ['that names no hub', '$Default/0', (offsets) => ({ Offset: offsets[1], SequenceNumber: 1 }), 2],
    ['at the first event', '$Default/0', (offsets) => ({ Offset: offsets[0], SequenceNumber: 0 }), 1],
    ['at the last event', '$Default/0', (offsets) => ({ Offset: offsets[4], SequenceNumber: 4 }), 5],
    ['from Java', '$default/0', (offsets) => ({ offset: offsets[2], sequenceNumber: 2 }), 3],
  ])('%s is taken over', async (_, path, leaseFor, first) => {
    const { replica, bodies } = await readAfter(path, leaseFor, 'latest');
    expect([replica.seen, replica.warnings]).toEqual([bodies.slice(first), []]);
  });

  test.each([
    ['another offset', (offsets) => ({ Offset: offsets[3], SequenceNumber: 1 })],
    ['a position past the end', () => ({ Offset: '99999', SequenceNumber: 500 })],
  ])('with %s is another hub’s, and skips nothing', async (_, leaseFor) => {
    const { replica, bodies } = await readAfter('$Default/0', leaseFor, 'earliest');
    expect([replica.seen, replica.warnings[0]]).toEqual([
      bodies,
      expect.stringContaining('$Default/0 matches no event'),
    ]);
  });

  async function readAfter(path, leaseFor, startPosition) {
    const { join, publish, hub, containerClient, newStore } = await startFleet(1);
    const bodies = publish(5);
    const lease = JSON.stringify(leaseFor(hub.events('in').map(({ offset }) => offset)));
    await containerClient.getBlockBlobClient(path).upload(lease, lease.length);
    const replica = join('a', { checkpoints: newStore(), stopWhenCaughtUp: true, startPosition });
    expect(await replica.ended).toBe('completed');
    return { replica, bodies };
  }
});

test('a hub that was made anew, and has grown past its checkpoint blob, is read from its start', async () => {
  const { join, publish, hub, newStore } = await startFleet(1);
  const options = () => ({ checkpoints: newStore(), stopWhenCaughtUp: true });
  publish(3);
  expect(await join('a', options()).ended).toBe('completed');
  await hub.close();
  const writtenBy = Date.now() + 1000;
  await until(() => Date.now() > writtenBy);
  const anew = await startLocalHub({ hubs: { in: 1 } });
  onTestFinished(() => anew.close());
  const bodies = ['1/0', '1/1', '1/2', '1/3', '1/4'];
  anew.publish('in', bodies);
  const replica = join('b', { ...options(), connectionString: anew.connectionString });
  expect(await replica.ended).toBe('completed');
  expect(replica.seen).toEqual(bodies);
});
