import { startLocalHub } from 'rxhub/testing';
import { ownCpuUs } from '../../dist/cli/bench/harness/usage.js';
import { makeCertificates } from '../../test/helpers/certificates.mjs';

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
    take() {
      const events = hub.events('out');
      if (!isReread) hub.ageOut('in');
      hub.ageOut('out');
      return events;
    },
    close: () => hub.close(),
  };
}
