import { constants } from 'node:os';
import { fromEvent } from 'rxjs';
import type { Logger } from '../../support/logger.js';
import type { Controls } from './order.js';

export function listenToSignals(logger: Logger): Controls {
  const stop = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT'] as const) {
    process.on(signal, () => {
      if (stop.signal.aborted) process.exit(128 + constants.signals[signal]);
      logger.info({ type: 'stopping', signal }, 'Delivering what has been read. A second signal stops at once.');
      stop.abort();
    });
  }
  // With no listener, a SIGHUP that comes before the pipelines are built would end the process.
  process.on('SIGHUP', () => {});
  return { stop: stop.signal, reloads: fromEvent(process, 'SIGHUP') };
}
