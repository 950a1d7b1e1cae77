// Strings and numbers outside V8's heap, which grows to four times what is alive in it.

/** An entry's id and length. */
const HEADER_BYTES = 8;
const MIN_PAGE_BYTES = 2 ** 12;
const MAX_PAGE_BYTES = 2 ** 18;
/** A page that has less than this in use gives its entries to the newest, and is freed. */
const MIN_FILL = 2 / 3;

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

  read(id: number): string {
    const bytes = this.#bytesOf(id);
    const start = this.#startOf[id] as number;
    return bytes.toString(this.encoding, start, start + lengthAt(bytes, start));
  }

  write(id: number, text: string): void {
    const length = Buffer.byteLength(text, this.encoding);
    const page = this.#pages[this.#pageOf[id] ?? 0];
    if (!page || lengthAt(page.bytes, this.#startOf[id] as number) !== length) {
      this.delete(id);
      this.#allot(id, length);
    }
    this.#bytesOf(id).write(text, this.#startOf[id] as number, length, this.encoding);
  }

  delete(id: number): void {
    const page = this.#pages[this.#pageOf[id] ?? 0];
    if (!page) return;
    const bytes = HEADER_BYTES + lengthAt(page.bytes, this.#startOf[id] as number);
    this.#pageOf[id] = 0;
    this.usedBytes -= bytes;
    page.usedBytes -= bytes;
    if (page !== this.#newest) this.#freeIfSparse(page);
  }

  /** As `<` orders the two strings. For UTF-16. */
  isBefore(one: number, other: number): boolean {
    const a = this.#bytesOf(one);
    const b = this.#bytesOf(other);
    const i = this.#startOf[one] as number;
    const j = this.#startOf[other] as number;
    const aLength = lengthAt(a, i);
    const bLength = lengthAt(b, j);
    for (let at = 0, end = Math.min(aLength, bLength); at < end; at += 2) {
      const difference = unitAt(a, i + at) - unitAt(b, j + at);
      if (difference !== 0) return difference < 0;
    }
    return aLength < bLength;
  }

  #bytesOf(id: number): Buffer {
    return (this.#pages[this.#pageOf[id] as number] as Page).bytes;
  }

  #allot(id: number, length: number): void {
    const bytes = HEADER_BYTES + length;
    const newest = this.#newest;
    const page = newest && newest.end + bytes <= newest.bytes.length ? newest : this.#addPage(bytes);
    this.#pageOf = withRoom(this.#pageOf, id);
    this.#startOf = withRoom(this.#startOf, id);
    this.#pageOf[id] = page.number;
    this.#startOf[id] = page.end + HEADER_BYTES;
    page.bytes.writeInt32LE(id, page.end);
    page.bytes.writeInt32LE(length, page.end + 4);
    page.end += bytes;
    page.usedBytes += bytes;
    this.usedBytes += bytes;
  }

  #addPage(entryBytes: number): Page {
    const former = this.#newest;
    const size = Math.min(MAX_PAGE_BYTES, Math.max(MIN_PAGE_BYTES, this.usedBytes >> 3));
    const number = this.#freeNumbers.pop() ?? this.#pages.length;
    const carried = former && isSparse(former) ? former.usedBytes : 0;
    this.#newest = {
      number,
      bytes: Buffer.allocUnsafeSlow(Math.max(size, entryBytes + carried)),
      end: 0,
      usedBytes: 0,
    };
    this.#pages[number] = this.#newest;
    if (former) this.#freeIfSparse(former);
    return this.#newest;
  }

  #freeIfSparse(page: Page): void {
    if (!isSparse(page)) return;
    const { number, bytes, end } = page;
    for (let start = HEADER_BYTES; start <= end; start += HEADER_BYTES + lengthAt(bytes, start)) {
      const [id, length] = [bytes.readInt32LE(start - HEADER_BYTES), lengthAt(bytes, start)];
      if (this.#pageOf[id] !== number || this.#startOf[id] !== start) continue;
      this.usedBytes -= HEADER_BYTES + length;
      this.#allot(id, length);
      bytes.copy(this.#bytesOf(id), this.#startOf[id], start, start + length);
    }
    this.#pages[number] = undefined;
    this.#freeNumbers.push(number);
  }
}

function isSparse({ usedBytes, bytes }: Page): boolean {
  return usedBytes < bytes.length * MIN_FILL;
}

function unitAt(bytes: Buffer, at: number): number {
  return (bytes[at] as number) | ((bytes[at + 1] as number) << 8);
}

function lengthAt(bytes: Buffer, start: number): number {
  return unitAt(bytes, start - 4) | (unitAt(bytes, start - 2) << 16);
}
