// A CSV or JSON file as a map from each key to its row.
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import type { ByteSlice } from '../support/byte-slice.js';
import { messageOf, RxhubError } from '../support/errors.js';
import { spliceable } from './edits/draft.js';
import { createDecoder } from './encodings/decoder.js';
import { type EncodingOptions, encodingOf, extensionOf } from './encodings/options.js';
import type { Piece } from './encodings/reader.js';
import { Name } from './outline.js';
import { keyAt, type Path } from './path.js';
import type { Payload } from './payload.js';
import { OPEN_ARRAY, OPEN_OBJECT, skipSpace } from './syntax.js';

export interface TableOptions extends Pick<EncodingOptions, 'charset' | 'csv'> {
  /** A `.csv` or `.tsv` file, or else JSON: rows in an array or on lines, or one object from keys to values. */
  readonly file: string;
  /** The column that holds the keys, in any letter case. Default: the first. */
  readonly column?: string | undefined;
  /** Whether keys match in any letter case. Default false. */
  readonly ignoreCase?: boolean | undefined;
}

const MAX_MIB = 32;
const MAX_BYTES: number = MAX_MIB * 2 ** 20;
const MAX_ROWS = 500_000;
const CHUNK_BYTES: number = 64 * 1024;

export class LookupTable {
  readonly #rows: Map<string, ByteSlice> = new Map();

  private constructor(private readonly options: TableOptions) {}

  /** All of the file or nothing: a row that was passed over would look like a key with no match. */
  static async read(options: TableOptions): Promise<LookupTable> {
    const table = new LookupTable(options);
    try {
      await table.#fill();
      return table;
    } catch (cause) {
      const problem = `${options.file} cannot be used as a lookup table. ${messageOf(cause)}`;
      throw new RxhubError('invalid-option', problem, { setting: 'file', cause });
    }
  }

  get size(): number {
    return this.#rows.size;
  }

  /** Compact JSON. */
  get(key: string): ByteSlice | undefined {
    return this.#rows.get(this.#folded(key));
  }

  #folded(key: string): string {
    return this.options.ignoreCase ? key.trim().toLowerCase() : key.trim();
  }

  async #fill(): Promise<void> {
    const { file, column } = this.options;
    const rows = await rowsOf(this.options);
    const [first] = rows;
    if (!first) return;
    if (rows.length === 1 && first.isAlone && column === undefined && extensionOf(file) === '.json') {
      for (const [key, value] of Object.entries(first.value.json() as object)) this.#add(key, spliceable(value), first);
      return;
    }
    const path = keyPathOf(first.value, column);
    for (const row of rows) this.#add(keyAt(row.value, path) ?? '', spliceable(row.value), row);
    if (this.size === 0) throw new Error("No row has a key. Name the keys' column with column.");
  }

  #add(given: string, value: ByteSlice, { line }: Piece): void {
    const key = this.#folded(given);
    if (key === '') return;
    if (this.#rows.get(key)?.bytes.equals(value.bytes) === false) {
      throw new Error(
        `Line ${line} gives an earlier key another value. Keep one, or name the keys' column with column.`,
      );
    }
    if (this.#rows.set(key, value).size > MAX_ROWS) throw tooManyRows();
  }
}

interface Row extends Piece {
  /** Set for a JSON object that is not in an array. */
  readonly isAlone: boolean;
}

async function rowsOf(options: TableOptions): Promise<Row[]> {
  const bytes = await buffer(createReadStream(options.file, { end: MAX_BYTES }));
  if (bytes.length > MAX_BYTES) throw new Error(`It is larger than the limit of ${MAX_MIB} MiB.`);
  // As it is for a moment while it is saved.
  if (bytes.length === 0) throw new Error('It is empty.');
  const encoding = encodingOf(options.file) ?? (options.csv ? 'csv' : 'json');
  let pieces = await piecesOf(bytes, { ...options, encoding });
  const isArray = pieces.length === 1 && pieces.every(({ value }) => opens(value, OPEN_ARRAY));
  if (isArray) pieces = await piecesOf(bytes, { ...options, encoding: 'json-array' });
  const stray = pieces.find(({ value }) => !opens(value, OPEN_OBJECT));
  if (stray) throw new Error(`Line ${stray.line}: a row must be an object.`);
  return pieces.map((piece) => ({ ...piece, isAlone: !isArray }));
}

async function piecesOf(bytes: Buffer, options: EncodingOptions): Promise<Piece[]> {
  const pieces: Piece[] = [];
  let flaw: Piece | undefined;
  const decoder = await createDecoder(options, MAX_BYTES);
  const reader = decoder((piece) => {
    if (piece.defect === undefined) pieces.push(piece);
    else flaw ??= piece;
  });
  for (let at = 0; at < bytes.length && pieces.length <= MAX_ROWS; at += CHUNK_BYTES) {
    reader.read(bytes.subarray(at, at + CHUNK_BYTES));
    // Records go on flowing during a reload.
    await setImmediate();
  }
  if (pieces.length > MAX_ROWS) throw tooManyRows();
  reader.end();
  if (flaw) throw new Error(`Line ${flaw.line}: ${flaw.defect}`);
  return pieces;
}

function keyPathOf(row: Payload, column: string | undefined): Path {
  const names = Object.keys(row.json() as object);
  // JavaScript lists names such as 2024 first, wherever they stand.
  const first =
    names.find((name) =>
      row
        .text()
        .replace(/^\s*\{\s*/, '')
        .startsWith(JSON.stringify(name)),
    ) ?? names[0];
  const plain = (name: string): string => name.trim().toLowerCase();
  const wanted = column ?? first ?? '';
  const name = names.includes(wanted) ? wanted : names.find((other) => plain(other) === plain(wanted));
  if (name === undefined) throw new Error(`Its first row has no column ${wanted}. Check the header, and column.`);
  return { text: name, steps: [new Name(name, 'any-case')] };
}

function opens({ buffer, start }: ByteSlice, opener: number): boolean {
  return buffer[skipSpace(buffer, start)] === opener;
}

function tooManyRows(): Error {
  return new Error(`It has more rows than the limit of ${MAX_ROWS}.`);
}
