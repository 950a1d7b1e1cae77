// Sends 1,000 small events to a hub of yours, reads them back and checks them. They stay there, so use a scratch hub.
// It saves no position and takes no partition from another reader.
import { randomUUID } from 'node:crypto';
import { parseArgs } from 'node:util';
import {
  batchWindow,
  checkConnection,
  filterValue,
  fromEventHubs,
  fromValues,
  groupByKey,
  handle,
  sendBatches,
  toEventHubs,
} from 'rxhub';
import { lastValueFrom, toArray } from 'rxjs';

const USAGE = `Usage: node smoke-test.mjs --event-hub NAME [--namespace NAME] [--consumer-group NAME] [--kafka]
Without --namespace, the connection string is in RXHUB_CONNECTION_STRING.`;
const CLOCK_SKEW_MS = 5 * 60_000;

const text = /** @type {const} */ ({ type: 'string' });
const { values: flags } = parseArgs({
  options: { 'event-hub': text, namespace: text, 'consumer-group': text, kafka: { type: 'boolean' } },
});
const connection = {
  ...(flags.namespace ? { namespace: flags.namespace } : { connectionString: process.env.RXHUB_CONNECTION_STRING }),
  eventHub: flags['event-hub'],
  protocol: /** @type {'kafka' | 'amqp'} */ (flags.kafka ? 'kafka' : 'amqp'),
};
const reader = { ...connection, consumerGroup: flags['consumer-group'] };

const run = randomUUID();
const keys = Array.from({ length: 8 }, (_, index) => `key-${index}`);
const sent = Array.from({ length: 1000 }, (_, index) => {
  const key = `key-${index % keys.length}`;
  return { key, body: JSON.stringify({ run, key, index, text: 'naïve ✓' }) };
});

/** @type {(passed: boolean, what: string) => void} */
function report(passed, what) {
  console.log(`${passed ? 'ok    ' : 'FAILED'} ${what}`);
  if (!passed) process.exitCode = 1;
}

function send() {
  return fromValues(sent.map(({ body }) => body)).pipe(
    groupByKey((body) => JSON.parse(body).key),
    batchWindow({ maxEvents: 50 }),
    sendBatches(toEventHubs(connection), { retry: { maxAttempts: 5 } }),
  );
}

function readBack() {
  const startPosition = new Date(Date.now() - CLOCK_SKEW_MS);
  return fromEventHubs({ ...reader, startPosition, stopWhenCaughtUp: true, dryRun: true }).pipe(
    filterValue((event) => event.text().includes(run)),
    groupByKey('$.key'),
    handle(({ key, value, origin }) => ({ key, body: value.text(), partitionId: origin.partitionId })),
    toArray(),
  );
}

async function smokeTest() {
  for (const { step, status, detail } of await checkConnection(reader)) {
    if (status !== 'skipped') report(status === 'passed', `${step}: ${detail}`);
  }
  if (process.exitCode) return;

  await lastValueFrom(send());
  const received = await lastValueFrom(readBack());
  // Delivery is at least once, so only first arrivals are judged.
  const bodies = new Set(received.map(({ body }) => body));
  const intact = sent.filter(({ body }) => bodies.has(body)).length;
  report(intact === sent.length, `${intact} of ${sent.length} events came back unchanged`);

  /** @type {(events: { key: string | undefined, body: string }[], key: string) => string} */
  const orderOf = (events, key) => [...new Set(events.filter((e) => e.key === key).map((e) => e.body))].join();
  /** @type {(key: string) => number} */
  const partitionsOf = (key) => new Set(received.filter((e) => e.key === key).map((e) => e.partitionId)).size;
  const ordered = keys.every((key) => orderOf(received, key) === orderOf(sent, key));
  const together = keys.every((key) => partitionsOf(key) === 1);
  report(ordered, 'each key is in order');
  report(together, 'each key is on one partition');
}

if (connection.eventHub === undefined) {
  console.error(USAGE);
  process.exitCode = 2;
} else {
  await smokeTest().catch((error) => report(false, error.message));
}
