import { KEYS, keyOf, PARTITIONS, partitionOf } from './records.mjs';

/** Judges the output. Give it each of the output's partitions in order: a key's records are all in one. */
export class Checker {
  #seen;
  /** The highest record so far, for each source partition and key. */
  #highest = new Int32Array(PARTITIONS * KEYS).fill(-1);
  #counts;

  constructor(records) {
    this.#seen = new Uint8Array(records);
    this.#counts = { lost: records, duplicated: 0, outOfOrder: 0, unknown: 0 };
  }

  get counts() {
    return { ...this.#counts };
  }

  arrive(n) {
    if (this.#seen[n] === undefined) return void this.#counts.unknown++;
    if (this.#seen[n] === 1) return void this.#counts.duplicated++;
    this.#seen[n] = 1;
    this.#counts.lost--;
    const lane = partitionOf(n) * KEYS + keyOf(n);
    if (n < this.#highest[lane]) this.#counts.outOfOrder++;
    else this.#highest[lane] = n;
  }
}
