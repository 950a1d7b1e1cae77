import type { Journal } from '../../stores/state/journal.js';
import { RxhubError } from '../../support/errors.js';
import { usageError } from '../support/flag-values.js';
import { say } from '../support/terminal.js';
import type { SourceStore } from './find.js';
import { isoTime, isUnreadable, NOTHING_STORED, noSuchStep } from './reading.js';

/** One unit that has something to delete. */
interface Target {
  readonly source: string;
  readonly journal: Journal;
  readonly unit: string;
  /** When its reader last wrote, if that has not let go of it. */
  readonly heldAt?: number | undefined;
}

/** Deletes one step's state or, given none, all. Whatever is refused is refused before anything is deleted. */
export async function deleteState(
  stores: readonly SourceStore[],
  step: string | undefined,
  isForced: boolean,
): Promise<void> {
  const targets = await targetsIn(stores, step);
  const sources = [...new Set(targets.map(({ source }) => source))];
  if (sources.length === 0) return say(NOTHING_STORED);
  if (sources.length > 1) {
    throw usageError('Several sources have such state.', `Give --source one of: ${sources.join(', ')}.`);
  }
  if (!isForced) for (const target of targets) requireNoReader(target);
  for (const { journal, unit } of targets) await (step === undefined ? journal.erase(unit) : journal.drop(unit, step));
  const subject = step === undefined ? 'all state' : `the state of "${step}"`;
  say(`Deleted ${subject} of ${sources[0]}. It starts empty, and what was read before is not read again.`);
}

async function targetsIn(stores: readonly SourceStore[], step: string | undefined): Promise<Target[]> {
  const known = new Set<string>();
  const targets: Target[] = [];
  for (const { source, journal, units } of stores) {
    for (const unit of units) {
      try {
        const { header, owner, writtenAt } = await journal.head(unit);
        const steps = header?.steps.map(({ name }) => name) ?? [];
        for (const name of steps) known.add(name);
        const isTarget = step === undefined ? header !== undefined : steps.includes(step);
        if (isTarget) targets.push({ source, journal, unit, heldAt: owner === undefined ? undefined : writtenAt });
      } catch (error) {
        if (!isUnreadable(error) || step !== undefined) throw error;
        targets.push({ source, journal, unit });
      }
    }
  }
  if (step !== undefined && !known.has(step)) throw noSuchStep(known);
  return targets;
}

function requireNoReader({ source, heldAt }: Target): void {
  if (heldAt === undefined) return;
  const problem = `A reader of ${source} is running, or did not stop cleanly. It last wrote at ${isoTime(heldAt)}.`;
  throw new RxhubError('state-in-use', problem, { cure: 'Stop it first. If it is gone, give --force.' });
}
