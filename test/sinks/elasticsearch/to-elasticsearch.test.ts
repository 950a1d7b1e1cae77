// What needs no cluster, and what the OpenSearch of the long tests cannot show, since it has no security.
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toElasticsearch } from '../../../src/sinks/elasticsearch/to-elasticsearch.js';
import { startHttpServer } from '../../helpers/http-server.mjs';
import { attempt, opened, record } from '../../suites/sink-driver.js';

const { signal } = new AbortController();
const items = (...all) => [200, { items: all.map((create) => ({ create })) }];
const NO_ACTIONS = [400, { error: { type: 'action_request_validation_exception' } }];
const LATE_MAPPING = 'timed out while waiting for a dynamic mapping update';

/** A sink, and a server that gives these replies in turn. */
async function start(options, ...replies) {
  const server = await startHttpServer(() => {
    const [status, body] = replies.shift();
    return { status, body };
  });
  onTestFinished(server.close);
  const url = server.url + (options.url ?? '');
  const sink = await opened(toElasticsearch({ index: 'logs', compression: 'none', ...options, url }));
  return { sink, requests: server.requests };
}

test.each([
  [{}, undefined],
  [{ username: 'ana', password: 'pä:ss' }, 'Basic YW5hOnDDpDpzcw=='],
  [{ apiKey: 'aWQ6a2V5\n' }, 'ApiKey aWQ6a2V5'],
  [{ apiKey: 'ApiKey aWQ6a2V5' }, 'ApiKey aWQ6a2V5'],
  [{ apiKey: 'id:key' }, 'ApiKey aWQ6a2V5'],
])('signs in with %j', async (options, authorization) => {
  const { sink, requests } = await start({ ...options, url: '/search/', pipeline: 'geo' }, items({ status: 201 }));
  await attempt(sink, [record({ a: 1 })]);
  const text = '{"create":{"_index":"logs","_id":"localhost/in/0/0/0/0","pipeline":"geo"}}\n{"a":1}\n';
  expect(requests).toMatchObject([{ url: '/search/_bulk', text }]);
  expect(requests[0].headers.authorization).toBe(authorization);
});

test.each([
  [{ index: 'Logs' }, /lower case/],
  [{ index: 'logs-*' }, /free of spaces/],
  [{ index: 'a'.repeat(256) }, /255/],
  [{ index: '{$.category}' }, /must start with a letter/],
  [{ index: '.{$.category}' }, /must start with a letter/],
  [{ index: '<logs-{{now/d}}>' }, /must start with a letter/],
  [{ index: 'logs-{category}' }, /no placeholder/],
  [{ username: 'ana' }, /needs a password/],
  [{ password: 'secret' }, /needs a username/],
  [{ apiKey: 'key', username: 'ana', password: 'secret' }, /cannot be combined/],
  [{ apiKey: 'key', url: 'https://ana:secret@127.0.0.1' }, /cannot be combined/],
])('refuses the options %j', (options, message) => {
  expect(() => toElasticsearch({ url: 'https://127.0.0.1', index: 'logs', ...options })).toThrow(message);
});

describe('a reply', () => {
  const failed = (status, type, reason = 'private') => items({ status, error: { type, reason } });

  test.each([
    ['401', [401, { error: { reason: 'the-key' } }], 'destination-unauthorized', 'access'],
    ["an item's 403", failed(403, 'security_exception'), 'destination-unauthorized', 'access'],
    ["an item's 429", failed(429, 'es_rejected_execution_exception'), 'destination-busy', 'throttled'],
    ["an item's 503", failed(503, 'unavailable_shards_exception'), 'destination-failed', 'weather'],
    ["an item's 404", failed(404, 'some_new_exception'), 'destination-misconfigured', 'access'],
    ['a late mapping', failed(500, 'mapper_exception', LATE_MAPPING), 'destination-failed', 'weather'],
    ['no items', [200, { errors: false }], 'destination-misconfigured', 'access'],
    ['too few items', items(), 'destination-misconfigured', 'access'],
    ['an item with no status', items({}), 'destination-misconfigured', 'access'],
  ])('with %s settles nothing', async (_name, reply, code, kind) => {
    const { sink } = await start({ apiKey: 'the-key' }, reply);
    const sent = record({ a: 1 });
    const error = await attempt(sink, [sent]).catch((thrown) => thrown);
    expect(error).toMatchObject({ code, kind });
    expect(inspect(error)).not.toMatch(/private|the-key/);
    expect(sent.outcome).toBeUndefined();
  });

  test.each(['illegal_argument_exception', 'new_exception'])(
    'with %s rejects only if others are taken',
    async (type) => {
      const [stored, doubtful] = [{ status: 201 }, { status: 400, error: { type } }];
      const outcomesOf = async (other) => {
        const { sink } = await start({ maxRefusals: 1 }, items(doubtful, other), items(doubtful), items(other));
        const sent = [record({ a: 1 }), record({ a: 2 })];
        const error = await attempt(sink, sent).catch((thrown) => thrown);
        return [...sent.map(({ outcome }) => outcome), error?.code];
      };
      expect(await outcomesOf(stored)).toEqual([expect.stringContaining(type), 'acked', undefined]);
      expect(await outcomesOf(doubtful)).toEqual([undefined, undefined, 'destination-refuses-all']);
    },
  );

  test('in the words of Elasticsearch 8 names the field, and not its value', async () => {
    const reason = "[1:6] failed to parse field [a.b] of type [long] in document with id '1'. Preview: 'private'";
    const { sink } = await start({}, failed(400, 'document_parsing_exception', reason));
    const sent = record({ a: 1 });
    await attempt(sink, [sent]);
    expect(sent.outcome).toBe(
      'The index refused it with document_parsing_exception: the field a.b does not fit its type in the mapping.',
    );
  });
});

test('a check asks Elasticsearch for the right to write', async () => {
  const may = (has_all_requested) => [200, { has_all_requested }];
  const { sink, requests } = await start({}, NO_ACTIONS, may(true), NO_ACTIONS, may(false), [401, {}]);
  expect(await sink.check({ signal })).toBe('lets the sign-in write to logs');
  expect(JSON.parse(requests[1].text)).toEqual({ index: [{ names: ['logs'], privileges: ['create_doc'] }] });
  await expect(sink.check({ signal })).rejects.toThrow(/create_doc/);
  await expect(sink.check({ signal })).rejects.toThrow(/refused the sign-in/);
});
