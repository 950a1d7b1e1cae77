// Strings and numbers outside V8's heap, which grows to four times what is alive in it.

/** An entry's id and length. */
const HEADER_BYTES = 8;
const MIN_PAGE_BYTES = 2 ** 12;
const MAX_PAGE_BYTES = 2 ** 18;
/** A page that has less than this in use gives its entries to the newest, and is freed. */
const MIN_FILL = 2 / 3;
/** Up to this many code units, a loop is quicker than a call into Node. */
const MAX_COPIED_UNITS = 40;

type Column = Int32Array | Float64Array | Uint8Array;

/** The column, or a longer copy that has room for this index. */
export function withRoom<C extends Column>(column: C, index: number): C {
  if (index < column.length) return column;
  const longer = new (column.constructor as new (length: number) => C)(Math.ceil(index * 1.5) + 16);
  longer.set(column);
  return longer;
}

interface Page {
  readonly number: number;
  readonly bytes: Buffer;
  readonly view: DataView;
  end: number;
  usedBytes: number;
}

/** Keeps a string for each of many small integers. */
export class Arena {
  usedBytes: number = 0;
  /** Number 0 is no page. */
  readonly #pages: (Page | undefined)[] = [undefined];
  readonly #freeNumbers: number[] = [];
  #newest: Page | undefined;
  #pageOf: Int32Array = new Int32Array(0);
  /** Where the text starts, after its header. */
  #startOf: Int32Array = new Int32Array(0);

  constructor(private readonly encoding: 'utf8' | 'utf16le') {}

  /** With the room between entries. */
  get heldBytes(): number {
    return this.#pages.reduce((sum, page) => sum + (page?.bytes.length ?? 0), 0);
  }

  has(id: number): boolean {
    return id < this.#pageOf.length && this.#pageOf[id] !== 0;
  }

  read(id: number): string {
    const { bytes, view } = this.#pageWith(id);
    const start = this.#startOf[id] as number;
    return bytes.toString(this.encoding, start, start + lengthAt(view, start));
  }

  write(id: number, text: string): void {
    const isUtf16 = this.encoding === 'utf16le';
    const length = isUtf16 ? 2 * text.length : Buffer.byteLength(text);
    if (!this.has(id) || lengthAt(this.#pageWith(id).view, this.#startOf[id] as number) !== length) {
      this.delete(id);
      this.#allot(id, length);
    }
    const { bytes, view } = this.#pageWith(id);
    const start = this.#startOf[id] as number;
    if (!isUtf16 || text.length > MAX_COPIED_UNITS) bytes.write(text, start, length, this.encoding);
    else for (let at = 0; at < text.length; at++) view.setUint16(start + 2 * at, text.charCodeAt(at), true);
  }

  delete(id: number): void {
    if (!this.has(id)) return;
    const page = this.#pageWith(id);
    const bytes = HEADER_BYTES + lengthAt(page.view, this.#startOf[id] as number);
    this.#pageOf[id] = 0;
    this.usedBytes -= bytes;
    page.usedBytes -= bytes;
    if (page !== this.#newest) this.#freeIfSparse(page);
  }

  /** For UTF-16. */
  equals(id: number, text: string): boolean {
    if (text.length > MAX_COPIED_UNITS) return this.read(id) === text;
    const { view } = this.#pageWith(id);
    const start = this.#startOf[id] as number;
    if (lengthAt(view, start) !== 2 * text.length) return false;
    let at = 0;
    while (at < text.length && view.getUint16(start + 2 * at, true) === text.charCodeAt(at)) at++;
    return at === text.length;
  }

  /** As `<` orders the two strings. For UTF-16. */
  isBefore(one: number, other: number): boolean {
    const a = this.#pageWith(one).view;
    const b = this.#pageWith(other).view;
    const i = this.#startOf[one] as number;
    const j = this.#startOf[other] as number;
    const aLength = lengthAt(a, i);
    const bLength = lengthAt(b, j);
    const end = Math.min(aLength, bLength);
    let at = 0;
    while (at + 4 <= end && a.getInt32(i + at, true) === b.getInt32(j + at, true)) at += 4;
    for (; at < end; at += 2) {
      const difference = a.getUint16(i + at, true) - b.getUint16(j + at, true);
      if (difference !== 0) return difference < 0;
    }
    return aLength < bLength;
  }

  #pageWith(id: number): Page {
    return this.#pages[this.#pageOf[id] as number] as Page;
  }

  #allot(id: number, length: number): void {
    const bytes = HEADER_BYTES + length;
    const newest = this.#newest;
    const page = newest && newest.end + bytes <= newest.bytes.length ? newest : this.#addPage(bytes);
    if (id >= this.#pageOf.length) {
      this.#pageOf = withRoom(this.#pageOf, id);
      this.#startOf = withRoom(this.#startOf, id);
    }
    this.#pageOf[id] = page.number;
    this.#startOf[id] = page.end + HEADER_BYTES;
    page.view.setInt32(page.end, id, true);
    page.view.setInt32(page.end + 4, length, true);
    page.end += bytes;
    page.usedBytes += bytes;
    this.usedBytes += bytes;
  }

  #addPage(entryBytes: number): Page {
    const former = this.#newest;
    const size = Math.min(MAX_PAGE_BYTES, Math.max(MIN_PAGE_BYTES, this.usedBytes >> 3));
    const number = this.#freeNumbers.pop() ?? this.#pages.length;
    const carried = former && isSparse(former) ? former.usedBytes : 0;
    const bytes = Buffer.allocUnsafeSlow(Math.max(size, entryBytes + carried));
    this.#newest = { number, bytes, view: new DataView(bytes.buffer, bytes.byteOffset), end: 0, usedBytes: 0 };
    this.#pages[number] = this.#newest;
    if (former) this.#freeIfSparse(former);
    return this.#newest;
  }

  #freeIfSparse(page: Page): void {
    if (!isSparse(page)) return;
    const { number, bytes, view, end } = page;
    for (let start = HEADER_BYTES; start <= end; start += HEADER_BYTES + lengthAt(view, start)) {
      const id = view.getInt32(start - HEADER_BYTES, true);
      if (this.#pageOf[id] !== number || this.#startOf[id] !== start) continue;
      const length = lengthAt(view, start);
      this.usedBytes -= HEADER_BYTES + length;
      this.#allot(id, length);
      copy(bytes, start, this.#pageWith(id).bytes, this.#startOf[id] as number, length);
    }
    this.#pages[number] = undefined;
    this.#freeNumbers.push(number);
  }
}

function isSparse({ usedBytes, bytes }: Page): boolean {
  return usedBytes < bytes.length * MIN_FILL;
}

function lengthAt(view: DataView, start: number): number {
  return view.getInt32(start - 4, true);
}

function copy(source: Buffer, from: number, target: Buffer, to: number, length: number): void {
  if (length > 2 * MAX_COPIED_UNITS) source.copy(target, to, from, from + length);
  else for (let at = 0; at < length; at++) target[to + at] = source[from + at] as number;
}
