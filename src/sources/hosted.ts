// What the flags of `rxhub run` do to a source's options.

import { DEFAULT_BUFFER_BYTES, type SourceOptions } from '../engine/source-options.js';
import { isShared } from '../stores/local-store.js';
import { RxhubError } from '../support/errors.js';
import { currentHost } from '../support/host.js';
import type { EventHubsSourceOptions, HubSettings } from './event-hubs-options.js';

export function hostedOptions(options: SourceOptions, isHub: boolean): SourceOptions {
  const host = currentHost();
  if (!host) return options;
  if (!isHub) requireShareable(undefined, host.workers);
  return {
    ...options,
    logger: options.logger ?? host.logger,
    ...(host.dryRun && { deadLetter: undefined, onReject: options.onReject ?? 'report' }),
  };
}

export function hostedSettings(settings: HubSettings): HubSettings {
  const host = currentHost();
  if (!host) return settings;
  const { maxBufferBytes = DEFAULT_BUFFER_BYTES, ownerId = host.runId } = settings;
  requireShareable(settings, host.workers);
  return {
    ...settings,
    logger: settings.logger ?? host.logger,
    maxBufferBytes: Math.ceil(maxBufferBytes / host.workers),
    ownerId: host.workers > 1 ? `${ownerId.slice(0, 60)}-${host.worker}` : ownerId,
    stopWhenCaughtUp: host.untilCaughtUp || settings.stopWhenCaughtUp,
    dryRun: host.dryRun || settings.dryRun,
  };
}

/** Refuses a source of which each worker would read everything. `hub` is undefined for any other kind. */
export function requireShareable(hub: EventHubsSourceOptions | undefined, workers: number): void {
  if (workers === 1) return;
  const problem = `Each of ${workers} workers would read everything.`;
  if (!hub) throw new RxhubError('invalid-option', problem, { cure: 'Only a hub can be shared out: use one worker.' });
  if (hub.dryRun) throw new RxhubError('invalid-option', problem, { cure: 'A dry run needs one worker.' });
  if (hub.protocol === 'kafka' || (hub.checkpoints && isShared(hub.checkpoints))) return;
  const cure = 'More than one needs blob checkpoints, or the Kafka protocol.';
  throw new RxhubError('invalid-option', problem, { setting: 'checkpoints', cure });
}
