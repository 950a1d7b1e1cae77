import { fileURLToPath } from 'node:url';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toEventHubs } from '../../../src/sinks/event-hubs/to-event-hubs.js';
import { startLocalHub } from '../../../src/testing/index.js';
import { startNode } from '../../helpers/process.js';
import { until } from '../../helpers/until.js';
import { attempt, opened, record } from '../../suites/sink-driver.js';
import { sinkSuite } from '../../suites/sink-suite.js';

async function startHub(options = {}) {
  const hub = await startLocalHub({ hubs: { out: 4 }, ...options });
  onTestFinished(() => hub.close());
  return hub;
}

async function start(options = {}, hubOptions = {}) {
  const hub = await startHub(hubOptions);
  const sink = await opened(toEventHubs({ connectionString: hub.connectionString, eventHub: 'out', ...options }));
  return { hub, sink };
}

const failureOf = (promise) => promise.then(() => 'no failure').catch((error) => error);
const texts = (hub) => hub.events('out').map(({ body }) => body.toString());

sinkSuite('AMQP', {
  async createHub(partitionCount) {
    const hub = await startHub({ hubs: { out: partitionCount } });
    return {
      options: { connectionString: hub.connectionStringFor({ hub: 'out' }) },
      read: async () => hub.events('out'),
    };
  },
});

describe('what only AMQP carries', () => {
  test('labels events with their key when the service routes them', async () => {
    const { hub, sink } = await start();
    await attempt(sink, [record('a', 'alpha'), record('b', 'beta'), record('c', 'alpha')]);
    expect(
      hub.events('out').map(({ partitionId, partitionKey, body }) => `${partitionId} ${partitionKey} ${body}`),
    ).toEqual(['0 beta b', '2 alpha a', '2 alpha c']);
    expect(hub.stats().sends).toBe(2);
  });

  test('keeps the types of properties', async () => {
    const properties = {
      text: 'é',
      count: -3,
      ratio: 0.5,
      yes: true,
      at: new Date(1e12),
      raw: Buffer.of(0, 1),
      no: null,
    };
    const { hub, sink } = await start({ properties, messageId: 7 });
    await attempt(sink, [record('a')]);
    expect(hub.events('out')).toMatchObject([{ properties, messageId: 7 }]);
  });

  test('counts size as the hub does, to the last byte of its limit', async () => {
    const { hub, sink } = await start({}, { maxMessageBytes: 262_144 });
    const overhead = 20 + 36;
    const records = [0, 1].map((excess) => record(Buffer.alloc(262_144 - overhead + excess)));
    await attempt(sink, records);
    expect(hub.count('out')).toBe(1);
    expect(records[1].outcome).toBe('Too large: it takes 262145 bytes on the wire, and a batch may have 262144.');
  });

  test('keeps large requests apart while they share buffers, also when some are refused', async () => {
    const { hub, sink } = await start();
    hub.faults.throttle({ every: 3 });
    const bodyOf = (key, n) => Buffer.alloc(300_000 - 20_000 * n, `${key}${n}`);
    const keys = ['a', 'b', 'c', 'd'];
    const send = (all) => attempt(sink, all).catch((error) => (error.retryable ? send(all) : Promise.reject(error)));
    await Promise.all(
      keys.map(async (key) => {
        for (let n = 0; n < 10; n++) await send([record(bodyOf(key, n), key)]);
      }),
    );
    for (const key of keys) {
      const own = hub.events('out').filter(({ partitionKey }) => partitionKey === key);
      expect(own.map(({ body }, n) => body.equals(bodyOf(key, n)))).toEqual(Array(10).fill(true));
    }
  });

  test('names its destination without a secret', async () => {
    const { sink } = await start();
    expect(sink.destination).toEqual({ system: 'eventhubs', name: 'out', address: '127.0.0.1' });
  });
});

describe('a refused start', () => {
  const keys = { reader: { key: 'a-secret-for-reading', rights: ['listen'] } };

  test.each([
    ['hub-not-found', (hub) => ({ connectionString: hub.connectionString, eventHub: 'nowhere' })],
    ['unauthorized', (hub) => ({ connectionString: hub.connectionStringFor({ keyName: 'reader', hub: 'out' }) })],
    [
      'unauthorized',
      (hub) => ({ connectionString: hub.connectionString.replace('SAS_', 'a-secret-'), eventHub: 'out' }),
    ],
  ])('is diagnosed as %s, and shows no key', async (code, optionsFor) => {
    const failure = await failureOf(opened(toEventHubs(optionsFor(await startHub({ keys })))));
    expect(failure).toMatchObject({ code, kind: 'access' });
    expect(failure.stack).not.toMatch(/a-secret|SAS_KEY/);
  });

  test('is retryable when nothing listens', async () => {
    const hub = await startLocalHub();
    await hub.close();
    const sink = toEventHubs({ connectionString: hub.connectionString, eventHub: 'out' });
    expect(await failureOf(opened(sink))).toMatchObject({ code: 'unreachable', retryable: true });
  });
});

describe('bad weather', () => {
  test('reports throttling, keeps the connection, and repeats nothing that was confirmed', async () => {
    const { hub, sink } = await start({ partitionKey: 'k', maxEvents: 2 });
    hub.faults.throttle({ every: 2, times: 1 });
    const records = ['a', 'b', 'c', 'd', 'e'].map((value) => record(value));
    expect(await failureOf(attempt(sink, records))).toMatchObject({ code: 'server-busy', kind: 'throttled' });
    await attempt(sink, records);
    expect(texts(hub)).toEqual(['a', 'b', 'c', 'd', 'e']);
    expect(hub.stats().connections).toBe(1);
  });

  // No attempt here has a timeout, so each ends only because the sink notices.
  test.each([
    ['a detach', (faults) => faults.detachLinks(), 'connection-lost'],
    [
      'a detach with a reason',
      (faults) => faults.detachLinks({ condition: 'amqp:unauthorized-access' }),
      'unauthorized',
    ],
    ['a cut socket', (faults) => faults.dropConnections(), 'connection-lost'],
    ['a forced close', (faults) => faults.closeConnections(), 'connection-lost'],
  ])('fails a send in flight at once on %s, and recovers', async (_name, strike, code) => {
    const { hub, sink } = await start({ partitionId: '0' });
    const release = hub.faults.holdConfirms();
    const failure = failureOf(attempt(sink, [record('struck')]));
    await until(() => hub.count('out') === 1);
    strike(hub.faults);
    expect(await failure).toMatchObject({ code });
    release();
    await attempt(sink, [record('next')]);
    expect(texts(hub)).toEqual(['struck', 'next']);
  });

  test('leaves other partitions alone when the link to one is detached', async () => {
    const { hub, sink } = await start({ routing: 'client' });
    const release = hub.faults.holdConfirms();
    const [struck, spared] = ['0', '1'].map((lane) => failureOf(attempt(sink, [record(lane)], { lane })));
    await until(() => hub.count('out') === 2);
    hub.faults.detachLinks({ partitionId: '0' });
    expect(await struck).toMatchObject({ retryable: true });
    release();
    expect(await spared).toBe('no failure');
    expect(hub.stats().connections).toBe(1);
  });

  test('replaces the connection once for all lanes after a timeout', async () => {
    const { hub, sink } = await start();
    const release = hub.faults.holdConfirms();
    const lanes = Array.from({ length: 20 }, (_, n) => ({
      records: [record('x', `k${n}`)],
      timeout: new AbortController(),
    }));
    const failures = lanes.map(({ records, timeout }) => failureOf(attempt(sink, records, { signal: timeout.signal })));
    await until(() => hub.count('out') === lanes.length);
    lanes[0].timeout.abort();
    for (const failure of failures)
      expect(await failure).toMatchObject({ code: 'connection-replaced', retryable: true });
    const retries = lanes.map(({ records }) => attempt(sink, records));
    for (const { timeout } of lanes) timeout.abort();
    release();
    await Promise.all(retries);
    expect(hub.stats().connections).toBe(2);
  });

  test('waits for credit for as long as the attempt lasts', async () => {
    const { hub, sink } = await start({ routing: 'client' });
    await attempt(sink, [record('first')], { lane: '0' });
    const grant = hub.faults.withholdCredit({ partitionId: '0' });
    // This answer comes behind the news that the credit is gone.
    await attempt(sink, [record('elsewhere')], { lane: '1' });
    const patient = attempt(sink, [record('patient')], { lane: '0' });
    await attempt(sink, [record('again')], { lane: '1' });
    expect(texts(hub)).toEqual(['first', 'elsewhere', 'again']);
    grant();
    await patient;
    expect(texts(hub)).toEqual(['first', 'patient', 'elsewhere', 'again']);
    expect(hub.stats().connections).toBe(1);
  });

  test.each(['withholdCredit', 'holdSends'])(
    'keeps bytes intact and memory flat through timeouts under %s, and leaves nothing running',
    async (fault) => {
      const hub = await startHub();
      const sender = startNode([
        '--expose-gc',
        fileURLToPath(new URL('timing-out.mjs', import.meta.url)),
        hub.connectionString,
      ]);
      const hasPrinted = (text) => () => sender.stdout.includes(text) || sender.child.exitCode !== null;
      await until(hasPrinted('open'));
      const end = hub.faults[fault]();
      sender.child.stdin.end();
      await until(hasPrinted('}'));
      end();
      const { code, stdout, stderr } = await sender.ended;
      expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
      const { grownBytes, offeredBytes } = JSON.parse(stdout.split('\n')[1]);
      expect(offeredBytes).toBeGreaterThan(50e6);
      expect(grownBytes).toBeLessThan(10e6);
      const events = hub.events('out');
      expect(new Set(events.map(({ partitionKey }) => partitionKey)).size).toBe(4);
      const altered = events.filter(({ body, partitionKey }) => !body.equals(Buffer.alloc(500_000, partitionKey)));
      expect(altered.length).toBe(0);
    },
  );
});

describe('bad options', () => {
  const base = {
    connectionString: 'Endpoint=sb://localhost;SharedAccessKeyName=n;SharedAccessKey=a-secret',
    eventHub: 'out',
  };

  test.each([
    [{ partitionId: '0', partitionKey: 'k' }, 'partitionId', 'cannot be combined'],
    [{ partitionId: 'first' }, 'partitionId', 'whole number'],
    [{ partitionKey: (value) => value.id }, 'partitionKey', 'groupByKey'],
    [{ partitionKey: 'k'.repeat(129) }, 'partitionKey', '128'],
    [{ maxBytes: 0 }, 'maxBytes', '>=1'],
    [{ maxEvents: 0 }, 'maxEvents', '>=1'],
    [{ routing: 'hash' }, 'routing', 'client'],
    [{ messageId: 'x'.repeat(129) }, 'messageId', '128'],
    [{ contentType: 'tëxt' }, 'contentType', 'ASCII'],
    [{ properties: { tags: ['a'] } }, 'properties.tags', 'a string'],
    [{ partitioner: 'murmur2' }, 'partitioner', 'kafka'],
    [{ partitonKey: 'k' }, 'partitonKey', 'did you mean partitionKey'],
    [{ connectionString: 'SharedAccessKey=a-secret' }, 'connectionString', 'Endpoint'],
  ])('refuses case %#, by name, before connecting', async (options, setting, hint) => {
    const failure = await failureOf((async () => toEventHubs({ ...base, ...options }))());
    expect(failure).toMatchObject({ code: 'invalid-option', setting, message: expect.stringContaining(hint) });
    expect(failure.message).not.toContain('a-secret');
  });
});
