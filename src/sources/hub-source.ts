import type { ReadOptions } from '../engine/reading/options.js';
import { type Connect, Supervisor } from '../engine/reading/supervisor.js';
import { createSource, type Source } from '../engine/source.js';
import type { Payload } from '../records/payload.js';
import type { Endpoint } from '../telemetry/conventions.js';

/** Reads a hub through whatever transport `connect` gives each subscription. `options` are checked already. */
export function hubSource(
  name: string,
  options: ReadOptions,
  connect: Connect,
  where: Omit<Endpoint, 'name'> = { system: 'eventhubs', address: 'localhost', consumerGroup: '$Default' },
): Source<Payload> {
  // A dry run moves no checkpoint, so it can lose nothing.
  const onReject = options.onReject ?? (options.dryRun ? 'report' : undefined);
  return createSource({ ...where, name }, { ...options, onReject }, (run) => new Supervisor(run, options, connect));
}
