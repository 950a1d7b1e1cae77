import { Subject } from 'rxjs';
import { onTestFinished } from 'vitest';
import { fromEventHubs, sendBatches, toEventHubs } from '../../src/index.js';
import { until } from '../helpers/until.js';

/** Relays `in` to `out` through the public API, with the same connection options at both ends. */
export function startRelay(hub, options, sourceOptions = {}) {
  const logs = [];
  const log = (level) => (fields, message) => logs.push({ level, fields, message });
  const logger = Object.fromEntries(['debug', 'info', 'warn', 'error'].map((level) => [level, log(level)]));
  const drainOn = new Subject();
  let outcome;
  let published = 0;
  const subscription = fromEventHubs({
    ...options,
    eventHub: 'in',
    startPosition: 'earliest',
    logger,
    drainOn,
    ...sourceOptions,
  })
    .pipe(sendBatches(toEventHubs({ ...options, eventHub: 'out', logger })))
    .subscribe({ error: (error) => (outcome = { error }), complete: () => (outcome = {}) });
  onTestFinished(() => subscription.unsubscribe());

  const waitFor = async (condition) => {
    await until(() => outcome?.error || condition());
    if (outcome?.error) throw outcome.error;
  };
  return {
    logs,
    /** Those of the failures that were reported and retried. */
    codes: () => logs.map(({ fields }) => fields.code ?? fields.err?.code).filter(Boolean),
    /** Publishes one more event to each partition, and resolves when both have been relayed. */
    async pass() {
      const bodies = ['0', '1'].map((partitionId) => {
        const body = `event ${published++}`;
        hub.publish('in', [body], { partitionId });
        return body;
      });
      await waitFor(() => bodies.every((body) => hub.events('out').some((event) => String(event.body) === body)));
    },
    drain() {
      drainOn.next();
      return waitFor(() => outcome);
    },
  };
}
