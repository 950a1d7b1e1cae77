const WINDOW_MS = 3000;

interface Sample {
  readonly atMs: number;
  readonly totals: ReadonlyMap<string, number>;
}

/** Turns running totals into rates over the last few seconds, since events arrive in bursts. */
export class Rates {
  readonly #samples: Sample[] = [];

  add(atMs: number, totals: ReadonlyMap<string, number>): void {
    this.#samples.push({ atMs, totals });
    while (atMs - (this.#samples[1]?.atMs ?? atMs) >= WINDOW_MS) this.#samples.shift();
  }

  perSecond(key: string): number {
    const last = this.#samples.at(-1);
    const total = last?.totals.get(key) ?? 0;
    // A total starts again from zero when its partition is lost and won back.
    const first = this.#samples.find(({ totals }) => (totals.get(key) ?? Number.POSITIVE_INFINITY) <= total);
    if (!first || !last || first.atMs === last.atMs) return 0;
    return ((total - (first.totals.get(key) ?? 0)) * 1000) / (last.atMs - first.atMs);
  }
}
