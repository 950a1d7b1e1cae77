import { startLocalHub } from 'rxhub/testing';
import { ownCpuUs } from '../../dist/cli/bench/harness/usage.js';
import {
  contentStart,
  DATA,
  itemsStart,
  MESSAGE_ANNOTATIONS,
  sectionsOf,
  skipValue,
} from '../../dist/testing/hub/amqp/sections.js';
import { makeCertificates } from '../../test/helpers/certificates.mjs';

const APPLICATION_PROPERTIES = 0x74;
const [PARTITION_KEY, ENQUEUED_TIME] = ['x-opt-partition-key', 'x-opt-enqueued-time'].map((name) => Buffer.from(name));

let certificates;

export async function openLocalHub({ partitions, confirmDelayMs, tls, isReread }) {
  if (tls) certificates ??= makeCertificates();
  const hub = await startLocalHub({
    hubs: { in: partitions, out: partitions },
    // Runs are forgotten once verified, and nothing may age out before that.
    maxRetainedBytes: 2 ** 40,
    tls: tls && { cert: certificates.server.cert, key: certificates.server.key },
  });
  if (confirmDelayMs) hub.faults.delayConfirms(confirmDelayMs, { hub: 'out' });
  const { connectionString } = hub;
  return {
    address: {
      connectionString,
      input: 'in',
      output: 'out',
      sinceMs: Date.now() - 1000,
      ca: tls && certificates.ca.cert,
    },
    pollMs: 2,
    hubCpuUs: ownCpuUs,
    publish(byPartition) {
      for (const [index, bodies] of byPartition.entries()) {
        if (bodies.length > 0) hub.publish('in', bodies, { partitionId: String(index) });
      }
    },
    delivered: () => hub.count('out'),
    *take() {
      for (let partition = 0; partition < partitions; partition++) {
        for (const bytes of hub.encoded('out', String(partition))) yield eventOf(bytes, partition);
      }
      if (!isReread) hub.ageOut('in');
      hub.ageOut('out');
    },
    close: () => hub.close(),
  };
}

/** Reads only what the verifier needs. Decoding all of it would take longer than the run did. */
function eventOf(bytes, partitionId) {
  const event = {
    body: undefined,
    partitionKey: undefined,
    enqueuedTime: 0,
    isTraced: false,
    storedBytes: bytes.length,
    partitionId,
  };
  for (const { code, valueStart, end } of sectionsOf(bytes)) {
    if (code === MESSAGE_ANNOTATIONS) readAnnotations(event, bytes, itemsStart(bytes, valueStart), end);
    if (code === APPLICATION_PROPERTIES) event.isTraced = bytes.subarray(valueStart, end).includes('traceparent');
    if (code !== DATA) continue;
    if (event.body) throw new Error('An event has two bodies.');
    event.body = bytes.subarray(contentStart(bytes, valueStart), end);
  }
  if (!event.body) throw new Error('An event has no body.');
  return event;
}

function readAnnotations(event, bytes, start, end) {
  for (let at = start; at < end; ) {
    const [name, value] = [contentStart(bytes, at), skipValue(bytes, at)];
    const is = (wanted) =>
      value - name === wanted.length && wanted.every((byte, index) => byte === bytes[name + index]);
    at = skipValue(bytes, value);
    if (is(PARTITION_KEY)) event.partitionKey = bytes.toString('utf8', contentStart(bytes, value), at);
    if (is(ENQUEUED_TIME)) event.enqueuedTime = bytes.readUIntBE(at - 6, 6);
  }
}
