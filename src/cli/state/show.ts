import { aggregatesOf, DEFAULT_AGGREGATES } from '../../config/aggregates.js';
import type { StoredActor, StoredStep } from '../../engine/state/store.js';
import { EXPIRY } from '../../operators/stateful/turn.js';
import type { Totals } from '../../records/aggregates.js';
import { decodeState } from '../../records/state-codec.js';
import { stringify } from '../../records/stringify.js';
import { RxhubError } from '../../support/errors.js';
import type { SourceStore } from './find.js';
import { isoTime, noSuchStep, print, readUnit } from './reading.js';

/** Prints the actors of a step, or the one with `key`, in the order of their keys within each unit. */
export async function showState(stores: readonly SourceStore[], step: string, key: string | undefined): Promise<void> {
  const known = new Set<string>();
  let isFound = false;
  for (const { source, journal, units, windows } of stores) {
    for (const unit of units) {
      /** A reading that starts again prints nothing twice. */
      let lastKey: string | undefined;
      const isWanted = (actor: StoredActor): boolean =>
        actor.step === step && actor.key === (key ?? actor.key) && (lastKey === undefined || actor.key > lastKey);
      const isHeard = await readUnit(journal, unit, async (state) => {
        for (const { name } of state.header?.steps ?? []) known.add(name);
        if (!known.has(step)) return true;
        const view = viewOf(
          state.header?.steps.find(({ name }) => name === step),
          windows,
        );
        for await (const actors of state.actors()) {
          const wanted = actors.filter(isWanted);
          if (!(await print(wanted.map((actor) => lineOf(source, unit, actor, view))))) return false;
          lastKey = wanted.at(-1)?.key ?? lastKey;
        }
        return true;
      });
      if (!isHeard) return;
      isFound ||= lastKey !== undefined;
    }
  }
  if (!known.has(step)) throw noSuchStep(known);
  if (key !== undefined && !isFound) throw new RxhubError('state-not-found', `"${step}" has no state for that key.`);
}

type View = (state: unknown) => unknown;

/** Open windows are shown as they would be emitted. Totals can be read only by the aggregates that made them. */
function viewOf(step: StoredStep | undefined, windows: SourceStore['windows']): View {
  if (step?.kind !== 'timeWindow') return (state) => state;
  const aggregates = windows
    .map((window) => aggregatesOf(window.aggregates ?? DEFAULT_AGGREGATES))
    .find(({ text }) => text === step.shape.aggregates);
  return (state) =>
    (state as [number, number, Totals][]).map(([start, end, value]) => ({
      start: isoTime(start),
      end: isoTime(end),
      value: aggregates ? aggregates.results(value) : value,
    }));
}

function lineOf(source: string, unit: string, { key, state = '', timers: dues }: StoredActor, view: View): string {
  const { [EXPIRY]: expires, ...timers } = Object.fromEntries(dues.map(([name, dueAt]) => [name, isoTime(dueAt)]));
  const decoded = view(decodeState(state));
  try {
    return stringify({ source, unit, key, state: decoded, timers, expires });
  } catch {
    // State may hold what JSON cannot, such as Infinity.
    return stringify({ source, unit, key, encodedState: state, timers, expires });
  }
}
