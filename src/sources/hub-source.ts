import { bufferBytesOf, DEFAULT_STATE_BYTES } from '../engine/options.js';
import type { PeriodOptions } from '../engine/reading/period.js';
import { Supervisor } from '../engine/reading/supervisor.js';
import type { Transport } from '../engine/reading/transport.js';
import type { Reader, Run } from '../engine/run.js';
import type { Source } from '../engine/source.js';
import type { StateScope } from '../engine/state/store.js';
import type { Payload } from '../records/payload.js';
import type { Clock } from '../support/clock.js';
import { currentHost, ownShare } from '../support/host.js';
import type { Endpoint } from '../telemetry/conventions.js';
import { sourceAt } from './create.js';

/** Reads a hub through whatever transport `connect` gives each subscription. `options` are checked already. */
export function hubSource(
  endpoint: Endpoint,
  options: PeriodOptions,
  connect: (scope?: StateScope) => Promise<Transport>,
  clock?: Clock,
): Source<Payload> {
  // A dry run moves no checkpoint, so it can lose nothing.
  const onReject = options.onReject ?? (options.dryRun ? 'report' : undefined);
  const { maxStateBytes = DEFAULT_STATE_BYTES, stateScope = 'hub' } = options;
  const maxBufferBytes = bufferBytesOf(options);
  const limits = {
    maxBufferBytes: ownShare(maxBufferBytes, true),
    maxStateBytes: ownShare(maxStateBytes, stateScope === 'partition'),
  };
  const createReader = (run: Run<Payload>): Reader => {
    const { worker = 1, workers = 1 } = currentHost() ?? {};
    // Only a subscription tells whether there is state.
    const isSharedOut = !run.states || stateScope === 'partition';
    run.budget.limitBytes = ownShare(maxBufferBytes, isSharedOut);
    if (!isSharedOut && worker > 1) return emptyReader(run);
    if (!isSharedOut && workers > 1) run.logger.warn({ source: run.name, type: 'oneWorker' }, oneWorker(workers));
    return new Supervisor(run, options.endPosition ? { ...options, dryRun: true } : options, connect);
  };
  return sourceAt(endpoint, { ...options, ...limits, onReject }, createReader, { clock });
}

/** A worker need not stand by: one that dies is restarted, and has its partitions back at once. */
function emptyReader(run: Run<Payload>): Reader {
  const nothing = async (): Promise<undefined> => {};
  return { start: () => run.tell({ type: 'inputEnded' }), drain: nothing, stop: nothing, partitions: () => [] };
}

function oneWorker(workers: number): string {
  return (
    `State is kept for the whole hub, so only one of ${workers} workers reads it, with the whole budget. ` +
    "If each key's events are in one partition, set stateScope: partition to share the work out."
  );
}
