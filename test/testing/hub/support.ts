import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { EventHubConsumerClient, EventHubProducerClient, earliestEventPosition } from '@azure/event-hubs';
import rhea from 'rhea';
import { onTestFinished } from 'vitest';
import { startLocalHub } from '../../../src/testing/index.js';
import { until } from '../../helpers/until.js';

export const ROOT = { name: 'RootManageSharedAccessKey', key: 'SAS_KEY_VALUE' };

export const noRetries = () => ({ retryOptions: { maxRetries: 0 } });
export const texts = (events) => events.map(({ body }) => String(body));
export const numbered = (count) => Array.from({ length: count }, (_, index) => `e${index}`);

export function closedAtEnd(resource) {
  onTestFinished(() => resource.close());
  return resource;
}

export const startHub = async (options = {}) => closedAtEnd(await startLocalHub(options));

export const producerOf = (connectionString, hub = 'in', options = {}) =>
  closedAtEnd(new EventHubProducerClient(connectionString, hub, { ...noRetries(), ...options }));

export const send = (producer, bodies, options = {}) =>
  producer.sendBatch(
    bodies.map((body) => ({ body: Buffer.from(body) })),
    options,
  );

/** Reads one partition of `in` with the stock SDK. What it returns grows as events and errors arrive. */
export function subscribe(connectionString, { partitionId = '0', group = '$Default', client = {}, ...options } = {}) {
  const consumer = closedAtEnd(
    new EventHubConsumerClient(group, connectionString, 'in', { ...noRetries(), ...client }),
  );
  const seen = { events: [], errors: [], context: undefined };
  const processEvents = async (events, context) => {
    seen.events.push(...events);
    seen.context = context;
  };
  consumer.subscribe(
    partitionId,
    { processEvents, processError: async (error) => void seen.errors.push(error) },
    { startPosition: earliestEventPosition, maxBatchSize: 500, skipParsingBodyAsJson: true, ...options },
  );
  return seen;
}

export const firstError = (seen) => until(() => seen.errors[0]);

export function sas({ name, key } = ROOT, resource = 'sb://localhost/', expiresAtMs = Date.now() + 3_600_000) {
  const [sr, se] = [encodeURIComponent(resource), Math.ceil(expiresAtMs / 1000)];
  const sig = encodeURIComponent(createHmac('sha256', key).update(`${sr}\n${se}`).digest('base64'));
  return `SharedAccessSignature sr=${sr}&sig=${sig}&se=${se}&skn=${name}`;
}

export function jwt(claims) {
  const part = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const defaults = { aud: 'https://eventhubs.azure.net/', exp: Date.now() / 1000 + 3600 };
  return `${part({ alg: 'none' })}.${part({ ...defaults, ...claims })}.`;
}

/** A bare AMQP client, for what the SDK hides or never does. */
export async function connect(hub, { token = sas(), ...options } = {}) {
  const container = rhea.create_container().on('error', () => {});
  const connection = container.connect({ host: '127.0.0.1', port: hub.port, reconnect: false, ...options });
  connection.on('disconnected', () => {});
  onTestFinished(() => void connection.socket.destroy());
  const [requests, replies] = [connection.open_sender('$cbs'), connection.open_receiver('$cbs')];

  async function putToken(body, path = '') {
    requests.send({ body, application_properties: { operation: 'put-token', name: `sb://localhost/${path}` } });
    const [{ message }] = await once(replies, 'message');
    return message.application_properties;
  }

  /** Resolves once the hub has accepted or refused it. `link.error` says why it was detached. */
  async function attached(link) {
    await until(() => link.error || (link.is_open() && link.source));
    return link;
  }

  async function read({ partitionId = '0', group = '$Default', selector, epoch, credit = 1000 } = {}) {
    const filter = selector && {
      'apache.org:selector-filter:string': rhea.types.wrap_described(selector, 0x468c00000004),
    };
    const link = connection.open_receiver({
      source: { address: `in/ConsumerGroups/${group}/Partitions/${partitionId}`, filter },
      properties: epoch === undefined ? {} : { 'com.microsoft:epoch': rhea.types.wrap_long(epoch) },
      credit_window: 0,
    });
    link.bodies = [];
    link.on('message', ({ message }) => link.bodies.push(String(message.body.content))).add_credit(credit);
    return attached(link);
  }

  if (token) await putToken(token);
  return { connection, putToken, read, write: (address = 'in') => attached(connection.open_sender(address)) };
}

/** Resolves to `accepted`, or to the condition of the rejection. */
export async function outcomeOf(delivery) {
  await until(() => delivery.remote_settled);
  return delivery.remote_state.error?.condition ?? 'accepted';
}
