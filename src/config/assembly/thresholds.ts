// A threshold is a condition on a window's results. It may rightly hold for none, so a run cannot tell that its paths are
// wrong. But the form of those results is known at load.
import { conditionsWithin, type SplitCondition } from '../../records/conditions/schema.js';
import { parsePath, valueAt } from '../../records/path.js';
import { DEFAULT_AGGREGATES } from '../aggregates.js';
import type { Path } from '../dialect.js';
import type { Config } from '../schema.js';
import type { Step } from '../step-schema.js';
import type { Blueprint } from './site.js';
import { stepsIn } from './stateful.js';

interface Threshold {
  readonly path: Path;
  readonly condition: SplitCondition;
  readonly window: NonNullable<Step['window']>;
}

export function isThreshold(condition: SplitCondition, config: Config): boolean {
  return [...thresholdsIn(config)].some((threshold) => threshold.condition === condition);
}

export function noteStrayPaths({ config, findings }: Blueprint): void {
  for (const { path, condition, window } of thresholdsIn(config)) {
    const names = Object.keys(window.aggregates ?? DEFAULT_AGGREGATES);
    const result = { key: 0, start: 0, end: 0, value: Object.fromEntries(names.map((name) => [name, 0])) };
    for (const [at, { fields = {} }] of conditionsWithin(condition, path)) {
      for (const field of Object.keys(fields)) {
        const parsed = parsePath(field);
        // Below an aggregate, as in a record that `first` kept, there may be anything.
        if (!parsed || valueAt(result, { ...parsed, steps: parsed.steps.slice(0, 2) }) !== undefined) continue;
        const known = ['$.key', '$.start', '$.end', ...names.map(pathOf)].join(', ');
        findings.note([...at, 'fields'], `${field} is not in the results of window "${window.name}": ${known}.`);
      }
    }
  }
}

function pathOf(aggregate: string): string {
  return /^\w+$/.test(aggregate) ? `$.value.${aggregate}` : `$.value[${JSON.stringify(aggregate)}]`;
}

function* thresholdsIn(config: Config): Generator<Threshold> {
  for (const [name, { steps, to = Object.keys(config.sinks) }] of Object.entries(config.sources)) {
    const last = yield* thresholdsAmong(stepsIn(steps, ['sources', name, 'steps'], config), undefined);
    for (const sink of to) {
      const { when, steps: own } = config.sinks[sink] ?? {};
      if (last && when) yield { path: ['sinks', sink, 'when'], condition: when, window: last };
      yield* thresholdsAmong(stepsIn(own, ['sinks', sink, 'steps'], config), last);
    }
  }
}

/** `window` is the one whose results come in unchanged, if any. Returns the one whose results go out so. */
function* thresholdsAmong(
  steps: Iterable<readonly [Path, Step]>,
  window: Step['window'],
): Generator<Threshold, Step['window']> {
  let last = window;
  for (const [path, step] of steps) {
    const condition = step.keep ?? step.drop;
    if (condition && last) yield { path: [...path, step.keep ? 'keep' : 'drop'], condition, window: last };
    if (!condition && !step.groupByKey && !step.distinct) last = step.window;
  }
  return last;
}
