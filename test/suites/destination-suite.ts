import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { batchWindow, fromValues, sendBatches } from '../../src/index.js';
import { startLocalHub, toMemory } from '../../src/testing/index.js';
import { startFaultyProxy } from '../helpers/http-server.mjs';
import { collect, range } from '../helpers/pipeline.js';
import { startNode, temporaryFolder } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { opened } from './sink-driver.js';

type Options = Record<string, unknown>;

/** An empty place to write to, which lasts until the test ends. */
export interface TestDestination {
  /** The server's scheme, host and port. The suite puts a proxy in front of it. */
  url: string;
  /** For a server that speaks TLS: the proxy's certificate and key, and the authority of the server's. */
  tls?: { cert: string; key: string; ca: string };
  /** The sink's options, as JSON can hold them, with the proxy's `url` in place of the server's. */
  options(url: string): Options;
  /** What to change in them to be refused, and the secret that no error may then show. */
  refused(url: string): { options: Options; secret: string };
  /** Every record that it holds now, parsed. The suite sends `{ n, text }`. */
  read(): { n: number }[] | Promise<{ n: number }[]>;
}

export interface DestinationHarness {
  /** Where the sink is made, below `src/` and ending in `.js`. A child process imports it too. */
  module: string;
  factory: string;
  create(): Promise<TestDestination>;
  /** A value that the server or the sink refuses, among good ones. */
  badRecord: unknown;
  /** A record that is sent twice is stored once. */
  dropsRepeats?: boolean;
  /** The server has no sign-in, so the proxy refuses in its place. */
  takesAnyToken?: boolean;
}

const CHILD = fileURLToPath(new URL('destination-child.mjs', import.meta.url));
const RETRY = { initialDelayMs: 1, maxDelayMs: 20 };

/** Their text does not shrink much under gzip. */
const numbered = (count) =>
  range(count).map((n) => ({ n, text: createHash('sha512').update(String(n)).digest('base64') }));

/** Answers the first requests by these faults, one each, and passes on the rest. */
const inTurn =
  (...faults) =>
  (_request, forward) =>
    (faults.shift() ?? forward)(forward);

/** What every sink that writes over HTTP does. */
export function destinationSuite(name: string, harness: DestinationHarness): void {
  async function start() {
    const destination = await harness.create();
    const proxy = await startFaultyProxy(destination.url, { tls: destination.tls });
    onTestFinished(() => proxy.close());
    const factory = (await import(/* @vite-ignore */ `../../src/${harness.module}`))[harness.factory];
    const options = destination.options(proxy.url);
    const create = (changes = {}) => factory({ ...options, ...changes });
    const deadLetter = toMemory();
    const send = (values, sink = create()) =>
      collect(fromValues(values, { deadLetter }).pipe(batchWindow(), sendBatches(sink, { retry: RETRY })));
    const stored = async () => (await destination.read()).map(({ n }) => n).sort((a, b) => a - b);
    async function expectAll(count) {
      const all = await stored();
      expect(harness.dropsRepeats ? all : [...new Set(all)]).toEqual(range(count));
    }
    return { destination, proxy, options, create, send, stored, expectAll, deadLetter };
  }

  describe(`${name}, as a destination`, () => {
    test('stores each record once, as it was, also one that came pretty-printed', async () => {
      const { send, destination } = await start();
      const records = [...numbered(200), { n: 200, text: 'line\nbreak "é" 😀' }];
      await send(records.map((record) => Buffer.from(JSON.stringify(record, null, record.n % 2 ? 0 : 2))));
      expect((await destination.read()).toSorted((a, b) => a.n - b.n)).toMatchObject(records);
    });

    test('outlasts resets, before and after the server has stored a request, and outages', async () => {
      const { send, proxy, expectAll, deadLetter } = await start();
      const outage = (status) => () => ({ status, body: '<html>down</html>' });
      const lostReply = (forward) => forward().then(() => 'reset');
      proxy.fault = inTurn(() => 'reset', outage(502), outage(503), lostReply);
      await send(numbered(50));
      await expectAll(50);
      expect(deadLetter.values).toEqual([]);
    });

    test('waits as long as a busy server asks', async () => {
      const { send, proxy, stored } = await start();
      const times = [];
      proxy.fault = (_request, forward) =>
        times.push(performance.now()) === 1 ? { status: 429, headers: { 'retry-after': '1' } } : forward();
      await send(numbered(50));
      expect(times[1] - times[0]).toBeGreaterThan(950);
      expect(await stored()).toEqual(range(50));
    });

    test('halves a request that is too large, and rejects only a record that is too large alone', async () => {
      const { send, proxy, stored, deadLetter } = await start();
      proxy.fault = ({ raw }, forward) => (raw.length > 4000 ? { status: 413 } : forward());
      const records = numbered(200);
      await send(records.toSpliced(70, 0, { n: -1, text: records.map(({ text }) => text).join('') }));
      expect(await stored()).toEqual(range(200));
      expect(deadLetter.values).toMatchObject([{ reason: expect.stringContaining('Too large') }]);
    });

    test('rejects one bad record, and stores the others', async () => {
      const { send, expectAll, deadLetter } = await start();
      await send(numbered(50).toSpliced(17, 0, harness.badRecord));
      await expectAll(50);
      expect(deadLetter.values).toMatchObject([{ origin: { sequenceNumber: 17 } }]);
    });

    test('fails with a cure when the token is refused, and rejects nothing', async () => {
      const { send, create, destination, proxy, stored, deadLetter } = await start();
      const { options, secret } = destination.refused(proxy.url);
      if (harness.takesAnyToken) proxy.refusal = ({ headers }) => ({ status: 401, body: { error: headers } });
      const error = await send(numbered(5), create(options)).catch((thrown) => thrown);
      expect(error).toMatchObject({ kind: 'access', cure: expect.any(String) });
      expect(inspect(error, { depth: null })).not.toContain(secret);
      expect([deadLetter.values, await stored()]).toEqual([[], []]);
    });

    test('stores nothing when it is checked', async () => {
      const { create, proxy, stored } = await start();
      const sink = await opened(create());
      expect(await sink.check({ signal: new AbortController().signal })).toMatch(/\w/);
      expect(proxy.requests).not.toEqual([]);
      expect(await stored()).toEqual([]);
    });

    test('loses nothing to kill -9 while a request is stored but unanswered', async () => {
      const { proxy, options, stored, expectAll } = await start();
      const hub = await startLocalHub({ hubs: { in: 2 } });
      onTestFinished(() => hub.close());
      hub.publish(
        'in',
        numbered(300).map((record) => JSON.stringify(record)),
      );
      const path = join(temporaryFolder(), 'checkpoints.json');
      const { module, factory } = harness;
      const job = JSON.stringify({ connectionString: hub.connectionString, path, module, factory, options });
      const hasCheckpoint = () => existsSync(path) && /"sequenceNumber": ?[1-9]/.test(readFileSync(path, 'utf8'));

      const first = startNode([CHILD, job]);
      const passOn = (forward) => forward();
      const dieUnanswered = async (forward) => {
        await forward();
        await until(hasCheckpoint);
        first.child.kill('SIGKILL');
        await first.ended;
        return 'reset';
      };
      proxy.fault = inTurn(passOn, passOn, passOn, passOn, dieUnanswered);
      expect(await first.ended).toMatchObject({ signal: 'SIGKILL' });
      expect((await stored()).length).toBeLessThan(300);

      expect(await startNode([CHILD, job]).ended).toMatchObject({ code: 0 });
      await expectAll(300);
    });
  });
}
