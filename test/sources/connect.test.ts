import { expect, onTestFinished, test } from 'vitest';
import { createTransport } from '../../src/sources/connect.js';
import { resolveHubSettings } from '../../src/sources/event-hubs-options.js';
import { memoryCheckpoints } from '../../src/stores/memory.js';
import { headerAt, take } from '../stores/state/state-suite.js';

const connectionString = 'Endpoint=sb://127.0.0.1/;SharedAccessKeyName=a;SharedAccessKey=Yg==;EntityPath=logs';
const none = async () => [];
const foreign = { listOwnership: none, claimOwnership: none, listCheckpoints: none, updateCheckpoint: async () => {} };

/** Nothing connects until a transport's client or group is used. */
async function stateOf(options, store, scope) {
  const transport = await createTransport(resolveHubSettings('test', { connectionString, ...options }), store, scope);
  onTestFinished(() => transport.client.close());
  return transport.state;
}

test('a pipeline with no stateful step needs no store for state', async () => {
  expect(await stateOf({}, foreign, undefined)).toBeUndefined();
});

test('state lives with the checkpoints, unless stateStore names another store', async () => {
  const store = memoryCheckpoints();
  await (await take(await stateOf({}, store, 'hub'))).commit(headerAt(1), []);
  expect(await (await stateOf({ stateStore: store }, foreign, 'hub')).units()).toEqual(['hub']);
  expect(await (await stateOf({ stateStore: memoryCheckpoints() }, store, 'hub')).units()).toEqual([]);
});

test.each([
  ["Kafka's consumer group", { protocol: 'kafka' }, memoryCheckpoints()],
  ['A checkpoint store of your own', {}, foreign],
  ['A stateStore of your own', { stateStore: foreign }, memoryCheckpoints()],
])('%s is refused, with the cure', async (subject, options, store) => {
  await expect(stateOf(options, store, 'hub')).rejects.toMatchObject({
    code: 'state-store-needed',
    message: expect.stringMatching(`^${subject} .* Set stateStore to`),
  });
});
