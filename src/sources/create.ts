// Gives the engine what it must not know of: telemetry, and what the flags of `rxhub run` do to a source's options.
import type { SourceOptions } from '../engine/options.js';
import type { Reader, Run, SourceSpec } from '../engine/run.js';
import { createSource, type Source } from '../engine/source.js';
import { isShared } from '../stores/memory.js';
import { systemClock } from '../support/clock.js';
import { RxhubError } from '../support/errors.js';
import { currentHost, waitsOut } from '../support/host.js';
import { type Endpoint, isHub } from '../telemetry/conventions.js';
import { Telemetry } from '../telemetry/telemetry.js';
import type { EventHubsSourceOptions, HubSettings } from './event-hubs-options.js';

type Manner = Partial<Pick<SourceSpec<unknown>, 'clock' | 'isHot' | 'isOutput' | 'canResume'>>;

export function sourceAt<T>(
  endpoint: Endpoint,
  given: SourceOptions,
  createOwnReader: (run: Run<T>) => Reader,
  { clock = systemClock, isHot, isOutput, canResume = isHub(endpoint) }: Manner = {},
): Source<T> {
  const host = currentHost();
  const isLocalInput = !isHub(endpoint) && !isOutput;
  if (host && isLocalInput) requireShareable(undefined, host.workers);
  const options = hostedOptions(given);
  const createProbe = (run: Run<T>): Telemetry => new Telemetry(run, endpoint, options.tags);
  const { name, address: logHost } = endpoint;
  const kind = { name, logHost, isHub: isHub(endpoint), isHot, isOutput, canResume };
  const createReader = host?.rerun && isLocalInput ? refuseRerun : createOwnReader;
  return createSource({ ...kind, options, clock, waitsOut, createProbe, createReader });
}

function refuseRerun({ name }: Pick<Run<unknown>, 'name'>): never {
  throw new RxhubError('invalid-option', `${name} is no hub, so --from and --to cannot apply to it.`);
}

/** What spans and metrics call a source that is no hub. */
export function localEndpoint(name: string): Endpoint {
  return { system: 'rxhub', name };
}

function hostedOptions(options: SourceOptions): SourceOptions {
  const host = currentHost();
  if (!host) return options;
  return {
    ...options,
    logger: options.logger ?? host.logger,
    ...(host.dryRun && { deadLetter: undefined, onReject: options.onReject ?? 'report' }),
  };
}

export function hostedSettings(settings: HubSettings): HubSettings {
  const host = currentHost();
  if (!host) return settings;
  const { ownerId = host.runId } = settings;
  return {
    ...settings,
    logger: settings.logger ?? host.logger,
    ownerId: host.workers > 1 ? `${ownerId.slice(0, 60)}-${host.worker}` : ownerId,
    stopWhenCaughtUp: host.untilCaughtUp || settings.stopWhenCaughtUp,
    dryRun: host.dryRun || settings.dryRun,
    ...(host.rerun && {
      startPosition: host.rerun.from ?? 'earliest',
      endPosition: host.rerun.to,
      consumerGroup: host.rerun.consumerGroup ?? settings.consumerGroup,
      stopWhenCaughtUp: host.untilCaughtUp,
      stopAfterEvents: undefined,
      // If some of the period expires under us, `latest` would skip all the rest.
      onCheckpointOutOfRange: settings.onCheckpointOutOfRange === 'fail' ? 'fail' : 'earliest',
    }),
  };
}

/** Refuses a source of which each worker would read everything. `hub` is undefined for any other kind. */
export function requireShareable(hub: EventHubsSourceOptions | undefined, workers: number): void {
  if (workers === 1) return;
  const problem = `Each of ${workers} workers would read everything.`;
  if (!hub) throw new RxhubError('invalid-option', problem, { cure: 'Only a hub can be shared out: use one worker.' });
  if (hub.dryRun) throw new RxhubError('invalid-option', problem, { cure: 'A dry run needs one worker.' });
  if (hub.endPosition) throw new RxhubError('invalid-option', problem, { cure: 'An endPosition needs one worker.' });
  if (hub.protocol === 'kafka' || (hub.checkpoints && isShared(hub.checkpoints))) return;
  const cure = 'More than one needs blob checkpoints, or the Kafka protocol.';
  throw new RxhubError('invalid-option', problem, { setting: 'checkpoints', cure });
}
