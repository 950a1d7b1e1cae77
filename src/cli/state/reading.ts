import type { StoredState } from '../../engine/state/store.js';
import { forTerminal } from '../../records/encodings/terminal.js';
import { STDOUT } from '../../sinks/to-stdout.js';
import type { Journal } from '../../stores/state/journal.js';
import { hasCode, RxhubError } from '../../support/errors.js';

const MAX_READINGS = 20;

export const NOTHING_STORED = 'No state is stored. A run with a stateful step stores it, unless its store is memory.';

/** Starts again, from a later commit, whenever the unit's owner has compacted away what was being read. */
export async function readUnit<T>(journal: Journal, unit: string, use: (state: StoredState) => Promise<T>): Promise<T> {
  for (let count = 1; ; count++) {
    try {
      return await use(await journal.read(unit));
    } catch (error) {
      if (!hasCode(error, 'state-changed') || count === MAX_READINGS) throw error;
    }
  }
}

export function isUnreadable(error: unknown): boolean {
  return hasCode(error, 'state-damaged') || hasCode(error, 'state-too-new');
}

/** False if the reader has left, as `head` does. */
export async function print(lines: readonly string[]): Promise<boolean> {
  try {
    if (lines.length > 0) await STDOUT.write(Buffer.from(`${lines.map(forTerminal).join('\n')}\n`));
    return true;
  } catch (error) {
    if (hasCode(error, 'EPIPE')) return false;
    throw error;
  }
}

/** ISO text, or the number itself where no date can hold it. */
export function isoTime(ms: number): string {
  return new Date(ms).toJSON() ?? String(ms);
}

export function noSuchStep(known: ReadonlySet<string>): RxhubError {
  const cure = known.size === 0 ? NOTHING_STORED : `There is state for: ${[...known].join(', ')}.`;
  return new RxhubError('state-not-found', 'No step of that name has stored state.', { cure });
}
