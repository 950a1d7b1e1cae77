// The steps of a config that keep state: how they are built, and what they need of the source that feeds them.
import { pipe } from 'rxjs';
import { mapValue } from '../../operators/map-value.js';
import { payloadOf, type RecordOperator } from '../../operators/step.js';
import { timeWindow } from '../../operators/time-window.js';
import type { Totals } from '../../records/aggregates.js';
import { aggregatesOf, DEFAULT_AGGREGATES } from '../aggregates.js';
import type { Path } from '../dialect.js';
import type { Config, HubSourceConfig, SourceConfig } from '../schema.js';
import type { Step, Steps } from '../step-schema.js';
import type { Blueprint } from './site.js';

/** Emits `{ key, start, end, value }` as a record of JSON, with a member of `value` for each aggregate. */
export function aggregateWindow(config: NonNullable<Step['window']>): RecordOperator<unknown> {
  const { aggregates: written = DEFAULT_AGGREGATES, ...options } = config;
  const aggregates = aggregatesOf(written);
  return pipe(
    timeWindow<unknown, Totals>({
      ...options,
      aggregates: aggregates.text,
      initial: () => aggregates.initial(),
      reduce: (totals, value, { time }) => aggregates.add(totals, payloadOf(value), time),
      ...(options.gapMs !== undefined && { merge: (earlier, later) => aggregates.merge(earlier, later) }),
    }),
    mapValue(({ key, start, end, value }) => payloadOf({ key, start, end, value: aggregates.results(value) })),
  );
}

interface NamedStep {
  readonly name: string;
  readonly path: Path;
}

/** Refuses at load what the library would refuse in a run. A module's own stateful steps are not seen before then. */
export function checkStatefulSteps(blueprint: Blueprint): void {
  const { config, findings } = blueprint;
  const feeders = new Map<string, string>();
  for (const [name, source] of Object.entries(config.sources)) {
    const steps = [...statefulIn(source.steps, ['sources', name, 'steps'], config)];
    if (source.type === 'file') noteTimelessWindows(name, source, blueprint);
    for (const sink of source.to ?? Object.keys(config.sinks)) {
      const own = [...statefulIn(config.sinks[sink]?.steps, ['sinks', sink, 'steps'], config)];
      const other = feeders.get(sink) ?? name;
      feeders.set(sink, other);
      steps.push(...own);
      if (!own[0] || other === name) continue;
      const problem = `${own[0].name} keeps state, and so cannot take the records of both ${other} and ${name} together.`;
      const cure = 'Put it among the steps of each source, or relay both to one hub and read that.';
      findings.add(['sinks', sink, 'steps'], `${problem} ${cure}`);
    }
    for (const step of steps) {
      const namesake = steps.find((each) => each.name === step.name);
      if (namesake && namesake !== step) findings.add([...step.path, 'name'], nameTaken(namesake, step, name));
    }
    if (steps[0] && source.type === 'eventHubs' && source.protocol === 'kafka' && !source.stateStore) {
      const stores = 'stateStore: { type: blob, … }, or for one replica stateStore: { type: file, path: state.json }';
      const problem = `is missing. ${steps[0].name} keeps state, which Kafka has no place for.`;
      if (!findings.hasProblemWithin(['sources', name])) {
        findings.add(['sources', name, 'stateStore'], `${problem} Write ${stores}.`);
      }
    }
  }
}

/** Only the first window on the way to a sink needs a time: its results have one. */
function noteTimelessWindows(name: string, { steps, to }: SourceConfig, { config, findings }: Blueprint): void {
  for (const sink of to ?? Object.keys(config.sinks)) {
    const way = [
      ...stepsIn(steps, ['sources', name, 'steps'], config),
      ...stepsIn(config.sinks[sink]?.steps, ['sinks', sink, 'steps'], config),
    ];
    const [path, step] = way.find(([, { window }]) => window) ?? [];
    if (!path || step?.window?.time) continue;
    const problem = `has no time, so all the records of the file source ${name} count as happening now.`;
    findings.note([...path, 'window'], `${problem} To use their own, set time and maxLateness.`);
  }
}

/** Whether the source feeds a stateful step in hub scope, and so has one reader however many workers there are. */
export function takesWholeHub({ steps, to, stateScope }: HubSourceConfig, config: Config): boolean {
  const lists = [steps, ...(to ?? Object.keys(config.sinks)).map((sink) => config.sinks[sink]?.steps)];
  return stateScope !== 'partition' && lists.some((list) => !statefulIn(list, [], config).next().done);
}

/** The windows that a source feeds, in its own steps and in those of its sinks. */
export function windowsOf({ steps, to }: SourceConfig, config: Config): NonNullable<Step['window']>[] {
  const lists = [steps, ...(to ?? Object.keys(config.sinks)).map((sink) => config.sinks[sink]?.steps)];
  return lists.flatMap((list) => [...stepsIn(list, [], config)].flatMap(([, { window }]) => window ?? []));
}

function nameTaken(first: NamedStep, second: NamedStep, source: string): string {
  const isSameStep = first.path.join() === second.path.join();
  return isSameStep
    ? `the records of ${source} come to this step twice, and state is stored by name. Use it once, before they part.`
    : `is also the name of ${first.path.join('.')}, and state is stored by name. Each needs its own.`;
}

function* statefulIn(steps: Steps | undefined, path: Path, config: Config): Generator<NamedStep> {
  for (const [at, { window, distinct }] of stepsIn(steps, path, config)) {
    if (window) yield { name: window.name, path: [...at, 'window'] };
    if (distinct) yield { name: distinct.name, path: [...at, 'distinct'] };
  }
}

/** Each step, with a named list's steps in its place. `within` names the lists that led here, so that a circle ends. */
export function* stepsIn(
  steps: Steps | undefined,
  path: Path,
  config: Config,
  within: readonly string[] = [],
): Generator<readonly [Path, Step]> {
  for (const [index, given] of (steps ?? []).entries()) {
    const step: Step = typeof given === 'string' ? { use: given } : given;
    const list = 'with' in step ? undefined : step.use;
    if (list === undefined || !Object.hasOwn(config.steps ?? {}, list)) yield [[...path, index], step];
    else if (!within.includes(list)) yield* stepsIn(config.steps?.[list], ['steps', list], config, [...within, list]);
  }
}
