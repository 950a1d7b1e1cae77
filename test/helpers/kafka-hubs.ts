// Hubs on a real broker, written and read by plain kafkajs, so that none of rxhub's own code judges itself.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:tls';
import kafkajs from 'kafkajs';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { startKafka } from './kafka.mjs';
import { startProxy } from './proxy.mjs';
import { until } from './until.js';

const MAX_SEND_BYTES = 900_000;
const RECORD_OVERHEAD_BYTES = 100;

export const quietLogger = { debug() {}, info() {}, warn() {}, error() {} };

/** Runs one broker for the enclosing suite, behind a proxy that can cut or silence its clients. */
export function useKafka(settings = {}) {
  let proxy;
  let editorPort;
  const kafka = {
    broker: undefined,
    connections: () => proxy.connections(),
    bytesToClients: () => proxy.bytesToClients(),
    dropConnections: () => proxy.dropConnections(),
    silenceConnections: () => void proxy.silenceConnections(),
    /** Until the test ends, `edit(apiKey, answer)` may change each answer on a new connection, as Event Hubs would give it. */
    async editAnswers(edit) {
      const editor = await startEditor(kafka.broker, edit);
      editorPort = editor.address().port;
      onTestFinished(() => {
        editorPort = undefined;
        editor.close();
      });
    },
    deny: (resourceType, resourceName, operation) => deny(kafka.broker, { resourceType, resourceName }, operation),
    createHub: (partitionCount) => createHub(kafka, partitionCount),
  };
  beforeAll(async () => {
    proxy = await startProxy(() => editorPort ?? kafka.broker.port);
    kafka.broker = await startKafka({ ...settings, advertisedPort: proxy.port });
  }, 600_000);
  afterAll(async () => {
    proxy.close();
    await kafka.broker?.close();
  });
  return kafka;
}

/** Leaves every other operation allowed. Resolves to the rules that it made. */
async function deny(broker, resource, operation) {
  const { AclOperationTypes, AclPermissionTypes, ResourcePatternTypes } = kafkajs;
  const rule = { ...resource, resourcePatternType: ResourcePatternTypes.LITERAL, principal: 'User:*', host: '*' };
  const acl = [
    { ...rule, operation, permissionType: AclPermissionTypes.DENY },
    { ...rule, operation: AclOperationTypes.ALL, permissionType: AclPermissionTypes.ALLOW },
  ];
  await broker.admin((admin) => admin.createAcls({ acl }));
  return acl;
}

async function startEditor({ port, certificates }, edit) {
  const editor = createServer(certificates.server, (client) => {
    const upstream = connect({ host: '127.0.0.1', port, ca: certificates.ca.cert });
    const apiKeys = [];
    passFrames(client, upstream, (request) => apiKeys.push(request.readInt16BE(4)));
    passFrames(upstream, client, (answer) => edit(apiKeys.shift(), answer));
  });
  await once(editor.listen(0, '127.0.0.1'), 'listening');
  return editor;
}

function passFrames(from, to, see) {
  let rest = Buffer.alloc(0);
  from.on('error', () => {}).on('close', () => to.destroy());
  from.on('data', (bytes) => {
    rest = Buffer.concat([rest, bytes]);
    while (rest.length >= 4 && rest.length >= 4 + rest.readInt32BE(0)) {
      const frame = rest.subarray(0, 4 + rest.readInt32BE(0));
      rest = rest.subarray(frame.length);
      see(frame);
      to.write(frame);
    }
  });
}

async function createHub({ broker, dropConnections }, partitionCount) {
  const topic = await broker.createTopic(partitionCount);
  const groupId = `group-${randomUUID()}`;
  const produce = (messages, settings = {}) =>
    broker.producer(async (producer) => {
      for (const some of inRequests(messages)) await producer.send({ topic, messages: some, ...settings });
    });
  const toMessage = ({ body, properties }) => ({ value: body, headers: properties });
  return {
    topic,
    groupId,
    sinkOptions: { ...broker.options, eventHub: topic },
    options: { ...broker.options, eventHub: topic, consumerGroup: groupId, heartbeatIntervalMs: 100 },
    produce,
    publish: (id, events) => produce(events.map((event) => ({ ...toMessage(event), partition: Number(id) }))),
    publishKeyed: (key, event) => produce([{ ...toMessage(event), key }]),
    async addPartition() {
      const count = ++partitionCount;
      await broker.admin((admin) => admin.createPartitions({ topicPartitions: [{ topic, count }] }));
      const listed = () => broker.admin((admin) => admin.fetchTopicOffsets(topic)).catch(() => []);
      await until(async () => (await listed()).length === count);
    },
    dropConnections,
    read: () => readAll(broker, topic),
    /** The next offset to read, by partition; -1 where none is committed. */
    async committed() {
      const [{ partitions }] = await broker.admin((admin) => admin.fetchOffsets({ groupId, topics: [topic] }));
      return partitions.toSorted((one, other) => one.partition - other.partition).map(({ offset }) => Number(offset));
    },
    members: async () => (await broker.admin((admin) => admin.describeGroups([groupId]))).groups[0].members,
  };
}

function* inRequests(messages) {
  let request = [];
  let bytes = 0;
  for (const message of messages) {
    const size = Buffer.byteLength(message.value ?? '') + RECORD_OVERHEAD_BYTES;
    if (bytes + size > MAX_SEND_BYTES && request.length > 0) {
      yield request;
      [request, bytes] = [[], 0];
    }
    request.push(message);
    bytes += size;
  }
  if (request.length > 0) yield request;
}

async function readAll(broker, topic) {
  const ranges = await broker.admin((admin) => admin.fetchTopicOffsets(topic));
  const count = ranges.reduce((sum, { low, high }) => sum + (high - low), 0);
  const events = [];
  const consumer = broker.client.consumer({ groupId: randomUUID(), maxWaitTimeInMs: 10 });
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    async eachBatch({ batch }) {
      for (const message of batch.messages) events.push(toStoredEvent(batch.partition, message));
    },
  });
  await until(() => events.length >= count).finally(() => consumer.disconnect());
  return events;
}

function toStoredEvent(partition, { key, value, headers }) {
  const {
    'content-type': contentType,
    'message-id': messageId,
    'correlation-id': correlationId,
    ...properties
  } = Object.fromEntries(Object.entries(headers).map(([name, bytes]) => [name, String(bytes)]));
  const fields = { contentType, messageId, correlationId, properties };
  return {
    partitionId: String(partition),
    key: key?.toString(),
    body: value,
    ...fields,
    message: { key, value, headers },
  };
}
