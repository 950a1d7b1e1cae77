import type { ByteSlice } from '../support/byte-slice.js';

/** Room for some 17,000 resource ids. When it is full, all are forgotten. */
const SPELLING_WORDS = 2 ** 19;
const MAX_KEYS = 2 ** 15;
const MAX_SPELLING_BYTES = 1024;
/** The last buffer read stays alive, and nobody is charged for it. */
const MAX_KEPT_BYTES = 2 ** 20;

interface Known {
  /** Where its spelling starts among the words. */
  readonly at: number;
  readonly key: string | undefined;
}

/**
 * Gives one string for one spelling. A new string for each record would have to be decoded, hashed and compared by
 * every map on its way, and kept alive until the record is sent.
 */
export class KnownKeys {
  /** Each spelling's length, and then its bytes, four to a word. */
  readonly #words: Int32Array = new Int32Array(SPELLING_WORDS);
  readonly #byHash: Map<number, Known> = new Map();
  #used: number = 0;
  #last: { readonly buffer: Buffer; readonly view: DataView } | undefined;

  constructor(private readonly decode: (spelling: ByteSlice) => string | undefined) {}

  keyOf(spelling: ByteSlice): string | undefined {
    const { buffer, start, end } = spelling;
    if (end - start < 4 || end - start > MAX_SPELLING_BYTES) return this.decode(spelling);
    if (this.#used + MAX_SPELLING_BYTES > SPELLING_WORDS || this.#byHash.size === MAX_KEYS) this.#forget();

    // It is written after the known ones, where it stays if it proves to be new.
    const view = this.#viewOf(buffer);
    const words = this.#words;
    const at = this.#used;
    let next = at;
    let hash = end - start;
    words[next++] = hash;
    for (let from = start; from < end; from += 4) {
      const word = view.getInt32(Math.min(from, end - 4), true);
      words[next++] = word;
      hash = Math.imul(hash ^ word ^ (hash >>> 15), 0x9e3779b1);
    }

    const known = this.#byHash.get(hash);
    if (known && isSame(words, known.at, at, next - at)) return known.key;
    const key = this.decode(spelling);
    this.#byHash.set(hash, { at, key });
    this.#used = next;
    return key;
  }

  #viewOf(buffer: Buffer): DataView {
    if (this.#last?.buffer === buffer) return this.#last.view;
    const memory = buffer.buffer;
    const view = new DataView(memory, buffer.byteOffset, buffer.length);
    if (memory.byteLength <= MAX_KEPT_BYTES) this.#last = { buffer, view };
    return view;
  }

  #forget(): void {
    this.#byHash.clear();
    this.#used = 0;
  }
}

function isSame(words: Int32Array, first: number, second: number, count: number): boolean {
  for (let index = 0; index < count; index++) if (words[first + index] !== words[second + index]) return false;
  return true;
}
