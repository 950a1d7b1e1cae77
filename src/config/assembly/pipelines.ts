import type { Observable } from 'rxjs';
import type { Source } from '../../engine/source.js';
import type { SourceConfig } from '../schema.js';
import { fanOut } from './fan-out.js';
import { type Schedule, scheduleOf } from './schedule.js';
import { type Branch, buildBranch, type SinkReceipt } from './sinks.js';
import type { Blueprint, Circumstances, Site } from './site.js';
import { feedsOnlyDrySinks, withDefaults } from './site.js';
import { buildSource } from './sources.js';
import { buildSteps } from './steps.js';
import { checkWiring } from './wiring.js';

/** One source and all that it feeds. */
export interface Pipeline {
  readonly name: string;
  readonly config: SourceConfig;
  readonly source: Source<unknown>;
  /** Each subscription is a run. */
  readonly receipts: Observable<SinkReceipt>;
  readonly schedule: Schedule | undefined;
}

interface Outlet {
  readonly name: string;
  readonly branch: Branch | undefined;
  readonly schedule: Schedule | undefined;
}

/** Builds the pipelines, and connects to nothing. What cannot be built is added to the blueprint's findings. */
export function assemble(blueprint: Blueprint, circumstances: Circumstances): Pipeline[] {
  const site: Site = { ...blueprint, ...circumstances };
  const { config, findings } = site;
  for (const [name, steps] of Object.entries(config.steps ?? {})) buildSteps(steps, ['steps', name], site, [name]);
  const outlets = Object.entries(config.sinks).map(([name, sink]): Outlet => {
    const branch = buildBranch(name, sink, site);
    return { name, branch, schedule: scheduleOf(name, sink, findings) };
  });
  const pipelines = Object.entries(config.sources).flatMap(([name, given]) => {
    const source = withDefaults(name, given, site);
    const fed = outlets.filter((outlet) => source.to?.includes(outlet.name));
    return buildPipeline(name, source, fed, site) ?? [];
  });
  checkWiring(site);
  return pipelines;
}

function buildPipeline(
  name: string,
  config: SourceConfig,
  outlets: readonly Outlet[],
  site: Site,
): Pipeline | undefined {
  const isSound = !site.findings.hasProblemWithin(['sources', name]);
  const steps = buildSteps(config.steps, ['sources', name, 'steps'], site);
  const schedule = sharedSchedule(name, config, outlets, site);
  const isDry = feedsOnlyDrySinks(config, site.config);
  if (config.type === 'eventHubs' && config.dryRun && !isDry) {
    const note = 'this source moves no checkpoint, but its sinks still send. To send nothing, use rxhub run --dry-run.';
    site.findings.note(['sources', name, 'dryRun'], note);
  }
  const overrides = config.type === 'eventHubs' && {
    ...(isDry && { dryRun: true }),
    ...(schedule && { stopWhenCaughtUp: true }),
  };
  const source = isSound ? buildSource(name, { ...config, ...overrides }, site) : undefined;
  if (!source) return undefined;
  const branches = outlets.flatMap(({ branch }) => branch ?? []);
  const receipts = source.pipe(steps, fanOut(branches));
  return { name, config, source, receipts, schedule };
}

/** A source has one position, so all of its sinks run together. */
function sharedSchedule(
  name: string,
  config: SourceConfig,
  outlets: readonly Outlet[],
  { findings }: Site,
): Schedule | undefined {
  const leader = outlets.find(({ schedule }) => schedule !== undefined);
  if (!leader) return undefined;
  if (config.type !== 'eventHubs') {
    findings.note(
      ['sinks', leader.name],
      `the schedule does not hold for ${name}, which is no hub: it is read once, now.`,
    );
    return undefined;
  }
  for (const other of outlets) {
    if (other.schedule?.text === leader.schedule?.text || findings.hasProblemWithin(['sinks', other.name])) continue;
    const cure = 'Give them one schedule, or give each a source with a consumer group of its own.';
    findings.add(['sinks', other.name], `shares the source ${name} with ${leader.name}, but not its schedule. ${cure}`);
  }
  return leader.schedule;
}
