import type { Observable } from 'rxjs';
import type { Source } from '../../engine/source.js';
import { sharedBudget } from '../../sources/shared-budget.js';
import type { SourceConfig } from '../schema.js';
import type { Steps } from '../step-schema.js';
import { fanOut } from './fan-out.js';
import { type Schedule, scheduleOf } from './schedule.js';
import { type Branch, buildBranch, type SinkReceipt } from './sinks.js';
import { type Blueprint, type Circumstances, feedsOnlyDrySinks, type Site, withDefaults } from './site.js';
import { buildSource, type Commons } from './sources.js';
import { buildSteps, type Operator } from './steps.js';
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
  const budget = sharedBudget({ maxBufferBytes: blueprint.config.maxBufferBytes });
  const site: Site & Commons = { ...blueprint, ...circumstances, budget, letterSinks: new Map() };
  const { config, findings } = site;
  for (const [name, steps] of Object.entries(config.steps ?? {})) buildSteps(steps, ['steps', name], site, [name]);
  const outlets = Object.entries(config.sinks).map(([name, sink]): Outlet => {
    const branch = buildBranch(name, sink, site);
    return { name, branch, schedule: scheduleOf(name, sink, findings) };
  });
  // The hubs of a list share their steps, so that a path which only one of them has is not taken for a mistake.
  const built: Map<Steps | undefined, Operator> = new Map();
  const pipelines = Object.entries(config.sources).flatMap(([name, given]) => {
    const steps = built.get(given.steps) ?? buildSteps(given.steps, ['sources', name, 'steps'], site);
    built.set(given.steps, steps);
    return pipelineOf(name, given, steps, outlets, site);
  });
  checkWiring(site);
  return pipelines;
}

/** None if the source is unsound. */
function pipelineOf(
  name: string,
  given: SourceConfig,
  steps: Operator,
  allOutlets: readonly Outlet[],
  site: Site & Commons,
): Pipeline[] {
  const config = withDefaults(name, given, site);
  const outlets = allOutlets.filter((outlet) => config.to?.includes(outlet.name));
  const isHub = config.type === 'eventHubs';
  const isSound = !site.findings.hasProblemWithin(['sources', name]);
  const schedule = sharedSchedule(name, isHub, outlets, site);
  const isDry = feedsOnlyDrySinks(config, site.config);
  if (isHub && config.dryRun && !isDry) {
    const note = 'this source moves no checkpoint, but its sinks still send. To send nothing, use rxhub run --dry-run.';
    site.findings.note(['sources', name, 'dryRun'], note);
  }
  const overrides = isHub && { ...(isDry && { dryRun: true }), ...(schedule && { stopWhenCaughtUp: true }) };
  const source = isSound ? buildSource(name, { ...config, ...overrides }, site) : undefined;
  const branches = outlets.flatMap(({ branch }) => branch ?? []);
  return source ? [{ name, config, source, receipts: source.pipe(steps, fanOut(branches)), schedule }] : [];
}

/** A source has one position, so all of its sinks run together. */
function sharedSchedule(name: string, isHub: boolean, outlets: readonly Outlet[], site: Site): Schedule | undefined {
  const { findings } = site;
  const leader = outlets.find(({ schedule }) => schedule !== undefined);
  if (!leader) return undefined;
  if (!isHub) {
    const note = `the schedule does not hold for ${name}, which is no hub: it is read once, now.`;
    return findings.note(['sinks', leader.name], note);
  }
  for (const other of outlets) {
    if (other.schedule?.text === leader.schedule?.text || findings.hasProblemWithin(['sinks', other.name])) continue;
    const cure = 'Give them one schedule, or give each a source with a consumer group of its own.';
    findings.add(['sinks', other.name], `shares the source ${name} with ${leader.name}, but not its schedule. ${cure}`);
  }
  return leader.schedule;
}
