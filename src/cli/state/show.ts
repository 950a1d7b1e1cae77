import type { StoredActor } from '../../engine/state/store.js';
import { decodeState } from '../../records/state-codec.js';
import { stringify } from '../../records/stringify.js';
import { RxhubError } from '../../support/errors.js';
import type { SourceStore } from './find.js';
import { isoTime, noSuchStep, print, readUnit } from './reading.js';

/** Prints the actors of a step, or the one with `key`, in the order of their keys within each unit. */
export async function showState(stores: readonly SourceStore[], step: string, key: string | undefined): Promise<void> {
  const known = new Set<string>();
  let isFound = false;
  for (const { source, journal, units } of stores) {
    for (const unit of units) {
      /** A reading that starts again prints nothing twice. */
      let lastKey: string | undefined;
      const isWanted = (actor: StoredActor): boolean =>
        actor.step === step && actor.key === (key ?? actor.key) && (lastKey === undefined || actor.key > lastKey);
      const isHeard = await readUnit(journal, unit, async (state) => {
        for (const { name } of state.header?.steps ?? []) known.add(name);
        if (!known.has(step)) return true;
        for await (const actors of state.actors()) {
          const wanted = actors.filter(isWanted);
          if (!(await print(wanted.map((actor) => lineOf(source, unit, actor))))) return false;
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

function lineOf(source: string, unit: string, { key, state = '', timers: dues }: StoredActor): string {
  const timers = Object.fromEntries(dues.map(([name, dueAt]) => [name, isoTime(dueAt)]));
  const decoded = decodeState(state);
  try {
    return stringify({ source, unit, key, state: decoded, timers });
  } catch {
    // State may hold what JSON cannot, such as Infinity.
    return stringify({ source, unit, key, encodedState: state, timers });
  }
}
