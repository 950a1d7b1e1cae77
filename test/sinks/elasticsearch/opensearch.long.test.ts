import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import {
  actor,
  filterValue,
  flatMapValue,
  fromFile,
  groupByKey,
  mapValue,
  sendBatches,
  splitRecords,
  timeWindow,
} from '../../../src/index.js';
import { Payload } from '../../../src/records/payload.js';
import { toElasticsearch } from '../../../src/sinks/elasticsearch/to-elasticsearch.js';
import { fromEvents } from '../../../src/testing/index.js';
import { canRunOpenSearch, startOpenSearch } from '../../helpers/opensearch.mjs';
import { collect, range, recordingLogger } from '../../helpers/pipeline.js';
import { temporaryFolder } from '../../helpers/process.js';
import { destinationSuite } from '../../suites/destination-suite.js';
import { attempt, opened, record } from '../../suites/sink-driver.js';

const payload = (text) => new Payload(Buffer.from(text));
const newName = () => `t${randomUUID().slice(0, 8)}`;
const { signal } = new AbortController();

describe.runIf(canRunOpenSearch('the tests of toElasticsearch'))('toElasticsearch, with OpenSearch', () => {
  let node: Awaited<ReturnType<typeof startOpenSearch>>;
  beforeAll(async () => {
    node = await startOpenSearch();
  });
  afterAll(() => node?.close());

  const sinkFor = (index, options = {}) => toElasticsearch({ url: node.url, index, ...options });
  const sourcesIn = async (index) => (await node.documents(index)).map(({ _source }) => _source);
  const recordsOf = (values) => values.map((value) => record(value, undefined, { id: randomUUID() }));

  async function send(index, records, options = {}) {
    const error = await attempt(await opened(sinkFor(index, options)), records).catch((thrown) => thrown);
    return { outcomes: records.map(({ outcome }) => outcome), error };
  }

  /** Resolves to a function that undoes it. */
  async function setOnCluster(name, value) {
    const set = (to) => node.call('PUT', '/_cluster/settings', { transient: { [name]: to } });
    onTestFinished(() => set(null));
    await set(value);
    return () => set(null);
  }

  destinationSuite('toElasticsearch', {
    module: 'sinks/elasticsearch/to-elasticsearch.js',
    factory: 'toElasticsearch',
    badRecord: { n: 'no number' },
    dropsRepeats: true,
    takesAnyToken: true,
    async create() {
      const index = newName();
      await node.call('PUT', `/${index}`, { mappings: { properties: { n: { type: 'long' } } } });
      return {
        url: node.url,
        options: (url) => ({ url, index, apiKey: 'the-right-key' }),
        refused: () => ({ options: { apiKey: 'a-wrong-key' }, secret: 'a-wrong-key' }),
        read: () => sourcesIn(index),
      };
    },
  });

  test('stores every token, under origin.id', async () => {
    const index = newName();
    await send(index, [record(payload('{\r\n  "id": 9007199254740993,\n  "x": 1.50, "é": "a\\nb"\n}\n'))]);
    const stored = await fetch(`${node.url}/${index}/_source/${encodeURIComponent('localhost/in/0/0/0/0')}`);
    expect(await stored.text()).toBe('{"id":9007199254740993,"x":1.50,"é":"a\\nb"}');
  });

  test('a data stream stores a repeat once, and asks for @timestamp', async () => {
    const index = newName();
    await node.call('PUT', `/_index_template/${index}`, { index_patterns: [index], data_stream: {} });
    const timed = { '@timestamp': '2026-01-01T00:00:00Z' };
    const { outcomes } = await send(index, [record(timed), record(timed), ...recordsOf([{ time: '2026-01-01' }])]);
    expect(outcomes).toEqual(['acked', 'acked', expect.stringContaining('needs a time in @timestamp')]);
    expect(await sourcesIn(index)).toEqual([timed]);
  });

  test('a bad record costs only itself, and its reason quotes nothing of it', async () => {
    const index = newName();
    const properties = {
      n: { type: 'long' },
      tag: { type: 'keyword' },
      object: { properties: { x: { type: 'long' } } },
      closed: { type: 'object', dynamic: 'strict' },
    };
    await node.call('PUT', `/${index}`, { mappings: { properties } });
    const cases = [
      [{ n: 'private' }, 'the field n does not fit'],
      [{ n: 'no write index is defined, private' }, 'the field n does not fit'],
      [{ n: 'private'.repeat(1_300_000) }, 'too long to read'],
      [{ object: 'private' }, 'the field object does not fit'],
      [{ 'n.private@example': 1 }, 'a field does not fit'],
      [{ mixed: [1, 'private'] }, 'the field mixed does not fit'],
      [{ closed: { private: 1 } }, 'strict mapping'],
      [{ tag: 'private'.repeat(5000) }, 'longer than 32,766'],
      [{ _id: 'private' }, 'reserved name'],
      [{ '': 'private' }, 'name is empty'],
      [payload('{"private":1,"private":2}'), 'two members of one name'],
      [payload(`${'{"private":'.repeat(30)}1${'}'.repeat(30)}`), 'nested deeper'],
      [Object.fromEntries(range(1001).map((n) => [`private${n}`, n])), 'total_fields.limit'],
      [payload('["private"]'), 'not a JSON object'],
      ['{}\n{"delete":{"_id":"private"}}', 'JSON'],
    ];
    const { outcomes, error } = await send(index, recordsOf([{ n: 1 }, ...cases.map(([value]) => value), { n: 2 }]));
    expect(error).toBeUndefined();
    expect(outcomes).toEqual(['acked', ...cases.map(([, reason]) => expect.stringContaining(reason)), 'acked']);
    expect(outcomes.join()).not.toContain('private');
    expect(await sourcesIn(index)).toEqual([{ n: 1 }, { n: 2 }]);
  });

  describe('trouble that is not the record’s rejects nothing', () => {
    const blocked = (block) => async (index) => {
      await node.call('PUT', `/${index}`, { settings: { [`index.blocks.${block}`]: true } });
      return () => node.call('PUT', `/${index}/_settings`, { [`index.blocks.${block}`]: null });
    };
    async function closed(index) {
      await node.call('PUT', `/${index}`);
      await node.call('POST', `/${index}/_close`);
      return () => node.call('POST', `/${index}/_open`);
    }
    async function sharedAlias(alias) {
      for (const n of [1, 2]) await node.call('PUT', `/${alias}-${n}`, { aliases: { [alias]: {} } });
      return () => node.call('DELETE', `/${alias}-2`);
    }
    const smallBreaker = () => setOnCluster('network.breaker.inflight_requests.limit', '2kb');

    test.each([
      ['is closed', 'access', closed],
      ['writes are blocked', 'access', blocked('write')],
      ['a disk is nearly full', 'weather', blocked('read_only_allow_delete')],
      ['has no write index', 'access', sharedAlias],
      ['does not exist', 'access', () => setOnCluster('action.auto_create_index', false)],
      ['all the shards', 'access', () => setOnCluster('cluster.max_shards_per_node', 1)],
      ['is busy', 'throttled', smallBreaker],
    ])('%s', async (words, kind, cause) => {
      const index = newName();
      const mend = await cause(index);
      const value = { text: 'private '.repeat(1000) };
      const records = recordsOf([value]);
      const { outcomes, error } = await send(index, records, { compression: 'none' });
      expect(outcomes).toEqual([undefined]);
      expect(error).toMatchObject({ kind, message: expect.stringContaining(words) });
      expect(inspect(error)).not.toContain('private');
      await mend();
      expect((await send(index, records)).outcomes).toEqual(['acked']);
      expect(await sourcesIn(index)).toEqual([value]);
    });

    test('a missing pipeline', async () => {
      const [index, pipeline] = [newName(), newName()];
      const records = recordsOf([{ n: 1 }]);
      expect(await send(index, records, { pipeline })).toMatchObject({
        outcomes: [undefined],
        error: { setting: 'pipeline' },
      });
      await node.call('PUT', `/_ingest/pipeline/${pipeline}`, { processors: [] });
      expect((await send(index, records, { pipeline })).outcomes).toEqual(['acked']);
    });

    test('one closed index among several', async () => {
      const name = newName();
      await closed(`${name}-private`);
      const { outcomes, error } = await send(`${name}-{$.to}`, recordsOf([{ to: 'private' }, { to: 'open' }]));
      expect(outcomes).toEqual([undefined, 'acked']);
      expect(error.message).toContain(`${name}-{$.to}`);
    });
  });

  test("a field is one word of an index's name", async () => {
    const name = newName();
    const fields = ['AuditLogs', 'a,.kibana', '*', '<x-{now/d}>', 'b-prod', '"}}\n../Ü', null, 'é'.repeat(200)];
    const { outcomes } = await send(`${name}-{$.to}-{yyyy}.{MM}`, recordsOf(fields.map((to) => ({ to }))));
    expect(outcomes.at(-1)).toContain('longer than 255 bytes');
    const words = ['auditlogs', 'a__kibana', '_', '_x__now_d__', 'b_prod', '_______ü', 'unknown'];
    const indices = (await node.documents(`${name}*`)).map(({ _index }) => _index);
    expect(indices.sort()).toEqual(words.map((word) => `${name}-${word}-1970.01`).sort());
  });

  test('a check makes no index', async () => {
    const index = newName();
    expect(await (await opened(sinkFor(index))).check({ signal })).toContain('takes bulk requests');
    expect(await node.call('GET', `/${index}*`)).toEqual({});
    const astray = await opened(sinkFor(index, { url: `${node.url}/no/such` }));
    await expect(astray.check({ signal })).rejects.toMatchObject({ setting: 'url' });
  });

  describe('different records have different ids', () => {
    /** Each holds three records, and two are enqueued in each second. */
    const events = range(8).map((n) => ({
      body: { records: range(3).map((key) => ({ key, n })) },
      enqueuedTime: new Date(1e12 + (n >> 1) * 1000),
    }));
    const logs = (options = {}) => fromEvents(events, options).pipe(splitRecords(['azure_records']));
    const byKey = groupByKey((log) => log.get('$.key'));
    const counting = { name: 'count', initial: () => 0, reduce: (count) => count + 1 };
    const twice = flatMapValue((value) => [{ value }, { value }]);
    const alarms = actor({
      name: 'alarms',
      initial: () => 0,
      onRecord(_state, _log, { time, setTimer, emit }) {
        emit({ from: 'record' });
        for (const name of ['a', 'b']) setTimer(name, time);
      },
      onTimer(_state, from, { emit }) {
        for (const n of [1, 2]) emit({ from, n });
      },
    });

    test.each([
      ['records made of records', 96, [twice, mapValue(() => ({})), twice]],
      ['overlapping windows', 15, [byKey, timeWindow({ ...counting, sizeMs: 2000, hopMs: 1000 })]],
      ['the outputs of an actor and its timers', 72, [byKey, alarms]],
    ])('%s, and the same ones when read again', async (_name, count, steps) => {
      const index = newName();
      for (const _reading of [1, 2]) {
        const receipts = await collect(logs().pipe(...steps, sendBatches(sinkFor(index))));
        expect(receipts.reduce((sum, receipt) => sum + receipt.count, 0)).toBe(count);
        expect(await node.documents(index)).toHaveLength(count);
      }
    });

    test('the lines of several files, and of a file that was written anew', async () => {
      const [index, folder] = [newName(), temporaryFolder()];
      const paths = ['a.jsonl', 'b.jsonl'].map((name) => join(folder, name));
      for (const version of [1, 2]) {
        for (const path of paths) writeFileSync(path, `{"version":${version}}\n`.repeat(2));
        await collect(fromFile(paths).pipe(sendBatches(sinkFor(index))));
      }
      expect(await node.documents(index)).toHaveLength(8);
    });

    test('a dead letter, and its record once that is mended', async () => {
      const index = newName();
      const failing = filterValue(() => JSON.parse('{'));
      await collect(
        logs({ deadLetter: sinkFor(index), logger: recordingLogger() }).pipe(failing, sendBatches(sinkFor(index))),
      );
      await collect(logs().pipe(sendBatches(sinkFor(index))));
      const documents = await sourcesIn(index);
      expect(documents.filter(({ format }) => format === 'rxhub-dead-letter')).toHaveLength(24);
      expect(documents).toHaveLength(48);
    });

    test('two pipelines on one hub, with originAndContent', async () => {
      const index = newName();
      for (const view of ['raw', 'summary', 'raw']) {
        const sink = sinkFor(index, { id: 'originAndContent' });
        await collect(
          logs().pipe(
            mapValue(() => ({ view })),
            sendBatches(sink),
          ),
        );
      }
      expect(await node.documents(index)).toHaveLength(48);
    });
  });
});
