// Rows of values, stored by column, so that what neighbouring rows have in common takes no space.
//
// Each value becomes a cell, which is an integer: 2n for the integer n, and 2i + 1 for entry i of a table of all other
// values. A column lists the differences between its cells, with [difference, times] for one that repeats. So a constant
// and a counter both take one run. Rows may differ in length, and the first column has their lengths.
import { type Tagged, Tagger, untag } from '../../records/tagged.js';

/** Twice this, and the difference between two such, is still exact. */
const MAX_INTEGER = 2 ** 50;
/** About what a difference takes as JSON. */
const RUN_BYTES = 4;

type Run = number | readonly [difference: number, times: number];
type StoredRows = readonly [table: readonly Tagged[], lengths: readonly Run[], ...columns: (readonly Run[])[]];
export type Row = readonly unknown[];

class Column {
  readonly runs: Run[] = [];
  #cell = 0;
  #difference = 0;
  #times = 0;

  /** Whether that began a run. */
  add(cell: number): boolean {
    const difference = cell - this.#cell;
    this.#cell = cell;
    if (difference === this.#difference) return this.#times++ === 0;
    this.endRun();
    this.#difference = difference;
    this.#times = 1;
    return true;
  }

  endRun(): readonly Run[] {
    if (this.#times > 0) this.runs.push(this.#times === 1 ? this.#difference : [this.#difference, this.#times]);
    this.#times = 0;
    return this.runs;
  }
}

export class RowWriter {
  readonly #tagger = new Tagger();
  /** Each entry as JSON. */
  readonly #table: string[] = [];
  readonly #entries = new Map<unknown, number>();
  readonly #lengths = new Column();
  readonly #columns: Column[] = [];
  #last: Row = [];
  readonly #cells: number[] = [];
  #jsonBytes = 0;

  /** An estimate. */
  get bytes(): number {
    return this.#jsonBytes + this.#tagger.rawBytes;
  }

  /** Throws for a value that cannot be stored, and then adds nothing of the row. */
  add(row: Row): void {
    const cells = this.#cells;
    const last = this.#last;
    // Until the row is whole, the cells are those of no row.
    this.#last = NO_ROW;
    for (let at = 0; at < row.length; at++) {
      if (at >= last.length || !Object.is(row[at], last[at])) cells[at] = this.#cellOf(row[at]);
    }
    this.#last = row;
    this.#lengths.add(row.length);
    while (this.#columns.length < row.length) this.#columns.push(new Column());
    for (let at = 0; at < row.length; at++) {
      if ((this.#columns[at] as Column).add(cells[at] as number)) this.#jsonBytes += RUN_BYTES;
    }
  }

  /** `raw` has the bytes that the values held. */
  finish(): { readonly json: string; readonly raw: readonly Buffer[] } {
    const columns = [this.#lengths, ...this.#columns].map((column) => JSON.stringify(column.endRun()));
    return { json: `[[${this.#table.join()}],${columns.join()}]`, raw: this.#tagger.raw };
  }

  #cellOf(value: unknown): number {
    if (typeof value === 'number') {
      const fits = Number.isInteger(value) && Math.abs(value) <= MAX_INTEGER && !Object.is(value, -0);
      return fits ? 2 * value : this.#enter(value);
    }
    if (typeof value === 'object' && value !== null) return this.#enter(value);
    let cell = this.#entries.get(value);
    if (cell === undefined) {
      cell = this.#enter(value);
      this.#entries.set(value, cell);
    }
    return cell;
  }

  #enter(value: unknown): number {
    const json = JSON.stringify(this.#tagger.tag(value, 1));
    this.#jsonBytes += json.length;
    return 2 * this.#table.push(json) - 1;
  }
}

const NO_ROW: Row = [];

export function readRows(json: string, raw: Buffer): Row[] {
  const [tagged, lengths, ...stored]: StoredRows = JSON.parse(json);
  const table = tagged.map((value) => untag(value, raw));
  const columns = stored.map((runs) => new ColumnReader(runs));
  const rows: Row[] = [];
  for (const length = new ColumnReader(lengths); !length.isAtEnd; ) {
    const row: unknown[] = new Array(length.next());
    for (let at = 0; at < row.length; at++) {
      const half = (columns[at] as ColumnReader).next() / 2;
      const whole = Math.floor(half);
      row[at] = whole === half ? whole : table[whole];
    }
    rows.push(row);
  }
  return rows;
}

class ColumnReader {
  #at = 0;
  #cell = 0;
  #difference = 0;
  #times = 0;

  constructor(private readonly runs: readonly Run[]) {}

  get isAtEnd(): boolean {
    return this.#times === 0 && this.#at === this.runs.length;
  }

  next(): number {
    if (this.#times === 0) {
      const run = this.runs[this.#at++] as Run;
      this.#difference = typeof run === 'number' ? run : run[0];
      this.#times = typeof run === 'number' ? 1 : run[1];
    }
    this.#times--;
    this.#cell += this.#difference;
    return this.#cell;
  }
}
