/** Room for some 17,000 resource ids. When it is full, all are forgotten. */
const SPELLING_WORDS = 2 ** 19;
const MAX_KEYS = 2 ** 15;
const SLOT_BITS = 16;
const MAX_SPELLING_BYTES = 1024;
/** Keys that were chosen to collide must not make a search long. */
const MAX_PROBES = 8;
/** The last buffer read stays alive, and nobody is charged for it. */
const MAX_KEPT_BYTES = 2 ** 20;

/**
 * Gives one string for one spelling. A new string for each record would have to be decoded, hashed and compared by
 * every map on its way, and kept alive until the record is sent.
 */
export class KnownKeys<K> {
  /** For each key: its index, the length of its spelling, and then the bytes of that, four to a word. */
  readonly #words: Int32Array = new Int32Array(SPELLING_WORDS);
  /** By hash, where a key's length is among the words. 0 for none. */
  readonly #slots: Int32Array = new Int32Array(2 ** SLOT_BITS);
  #keys: K[] = [];
  #used: number = 0;
  #last: { readonly buffer: Buffer; readonly view: DataView } | undefined;

  constructor(private readonly decode: (buffer: Buffer, start: number, end: number) => K) {}

  keyAt(buffer: Buffer, start: number, end: number): K {
    if (end - start < 4 || end - start > MAX_SPELLING_BYTES) return this.decode(buffer, start, end);
    if (this.#used + MAX_SPELLING_BYTES > SPELLING_WORDS || this.#keys.length === MAX_KEYS) this.#forget();

    // It is written after the known ones, where it stays if it proves to be new.
    const view = this.#viewOf(buffer);
    const words = this.#words;
    const at = this.#used + 1;
    let next = at;
    let hash = end - start;
    words[next++] = hash;
    for (let from = start; from < end; from += 4) {
      const word = view.getInt32(Math.min(from, end - 4), true);
      words[next++] = word;
      hash = Math.imul(hash ^ word ^ (hash >>> 15), 0x9e3779b1);
    }

    for (let probe = 0; probe < MAX_PROBES; probe++) {
      const slot = ((hash >>> (32 - SLOT_BITS)) + probe) & (2 ** SLOT_BITS - 1);
      const known = this.#slots[slot] as number;
      if (known === 0) return this.#keep(this.decode(buffer, start, end), slot, next);
      if (isSame(words, known, at, next - at)) return this.#keys[words[known - 1] as number] as K;
    }
    return this.decode(buffer, start, end);
  }

  #keep(key: K, slot: number, end: number): K {
    this.#words[this.#used] = this.#keys.push(key) - 1;
    this.#slots[slot] = this.#used + 1;
    this.#used = end;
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
    this.#slots.fill(0);
    this.#keys = [];
    this.#used = 0;
  }
}

function isSame(words: Int32Array, first: number, second: number, count: number): boolean {
  for (let index = 0; index < count; index++) if (words[first + index] !== words[second + index]) return false;
  return true;
}
