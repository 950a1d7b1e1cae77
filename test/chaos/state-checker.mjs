import { WINDOW_MS } from './records.mjs';

/** Judges the output of a stateful run, against a plain computation from the input hub's log. */
export class StateChecker {
  /** The id under which each due window first arrived, by its text. */
  #idOf;
  #ids = new Set();
  #counts;

  /** @param log Each partition's events in order, as `{ partition, time, body }`. */
  constructor(log, scope) {
    this.#idOf = new Map(windowsOf(log, scope).map((window) => [JSON.stringify(window), undefined]));
    const windows = this.#idOf.size;
    this.#counts = { windows, missing: windows, duplicated: 0, wrong: 0, misnamed: 0 };
  }

  get counts() {
    return { ...this.#counts };
  }

  /** A window is misnamed if it repeats under a new id, or has the id of another. */
  arrive({ id, window }) {
    const text = JSON.stringify(window);
    if (!this.#idOf.has(text)) return void this.#counts.wrong++;
    const firstId = this.#idOf.get(text);
    if (firstId === undefined ? this.#ids.has(id) : firstId !== id) this.#counts.misnamed++;
    if (firstId !== undefined) return void this.#counts.duplicated++;
    this.#counts.missing--;
    this.#idOf.set(text, id);
    this.#ids.add(id);
  }
}

/** A window lists its key's running total after each of its records, so their order counts too. */
function windowsOf(log, scope) {
  const totals = new Map();
  const windows = new Map();
  for (const { partition, time, body } of log.toSorted((a, b) => a.time - b.time || a.partition - b.partition)) {
    const start = time - (time % WINDOW_MS);
    for (const { n, key } of JSON.parse(body).records) {
      const actor = scope === 'hub' ? key : `${partition}/${key}`;
      const name = `${actor}@${start}`;
      totals.set(actor, (totals.get(actor) ?? 0) + n);
      if (!windows.has(name)) windows.set(name, { key: String(key), start, first: n, totals: [] });
      windows.get(name).totals.push(totals.get(actor));
    }
  }
  return [...windows.values()];
}
