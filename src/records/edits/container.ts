// An object or an array that is being edited. It refers to the bytes that it was opened from, and copies them once.
import { ByteSlice } from '../../support/byte-slice.js';
import { CompactValue, compact, type Name, type Outlined, outline, type Step, startOfEntry } from '../outline.js';
import { MAX_OUTLINE } from '../scanner.js';
import { CLOSE_ARRAY, CLOSE_OBJECT, COMMA, isOpener, OPEN_ARRAY, OPEN_OBJECT } from '../syntax.js';
import { endOfString } from '../tokens.js';

/** Bytes are valid JSON in UTF-8, with no whitespace between the tokens. */
export type Value = ByteSlice | Container;

export type Member = readonly [name: Name, value: ByteSlice];

const NO_LABEL = new ByteSlice(Buffer.alloc(0));
const EMPTY_OBJECT = outline(new ByteSlice(Buffer.from('{}'))) as Outlined;
const EMPTY_ARRAY = outline(new ByteSlice(Buffer.from('[]'))) as Outlined;
/** Up to here a loop is faster than a call into Node. */
const SHORT_COPY_BYTES = 48;

/** A member or an element that an edit has asked for. */
export class Entry {
  /** It keeps its place, for another to be put there. */
  isRemoved = false;

  constructor(
    public value: Value,
    /** A member's name as it is spelled, with its colon. */
    readonly label: ByteSlice = NO_LABEL,
    /** It stands for its container's source from this index up to `end`: for one entry or, if it was added, none. */
    public first: number = 0,
    public end: number = first,
  ) {}

  /** Undefined unless the value is an object or an array. */
  open(): Container | undefined {
    if (this.value instanceof Container) return this.value;
    if (!isOpener(initialOf(this.value))) return undefined;
    this.value = new Container(outline(this.value) as Outlined);
    return this.value;
  }
}

/** Is told where an entry starts, and its place among those that are left. */
type EntryTest = (bytes: Buffer, start: number, index: number) => boolean;

export class Container {
  readonly isArray: boolean;
  readonly #source: Outlined;
  /** In order. The source's other entries lie between them, and stay ranges of bytes, since there may be millions. */
  #entries: Entry[] = [];
  /** 0 once those others are dropped. */
  #sourceCount: number;

  constructor(source: Outlined) {
    this.isArray = source.buffer[source.start] === OPEN_ARRAY;
    this.#source = source;
    this.#sourceCount = source.count;
  }

  /** Undefined unless the bytes are a JSON object in UTF-8. */
  static ofObject(bytes: ByteSlice): Container | undefined {
    const json = compact(bytes);
    return json && initialOf(json) === OPEN_OBJECT ? new Container(json) : undefined;
  }

  static ofMembers(members: readonly Member[]): Container {
    const object = new Container(EMPTY_OBJECT);
    object.prepend(members);
    return object;
  }

  /** An empty one, of the kind that the step leads into. */
  static for(step: Step): Container {
    return new Container(typeof step === 'number' ? EMPTY_ARRAY : EMPTY_OBJECT);
  }

  get count(): number {
    let count = this.#sourceCount;
    for (const { isRemoved, first, end } of this.#entries) count += (isRemoved ? 0 : 1) - (end - first);
    return count;
  }

  get byteLength(): number {
    let length = 1;
    let next = 0;
    for (const { isRemoved, label, value, first, end } of this.#entries) {
      if (next < first) length += this.#startOf(first) - this.#startOf(next);
      if (!isRemoved) length += label.end - label.start + value.byteLength + 1;
      next = end;
    }
    if (next < this.#sourceCount) length += this.#source.end - this.#startOf(next);
    return Math.max(length, '{}'.length);
  }

  /** The entry that `get` finds: the last that has the very name, or else the last that it fits. */
  find(step: Step): Entry | undefined {
    if (this.isArray !== (typeof step === 'number')) return undefined;
    if (typeof step === 'number') return this.pick((_bytes, _start, index) => index === step)[0];
    const last = this.#lastNamed(step, false);
    return !last || step.isAt(last.label.buffer, last.label.start) ? last : (this.#lastNamed(step, true) ?? last);
  }

  /** All the entries that pass the test, in order. */
  pick(test: EntryTest): Entry[] {
    const { buffer, start, offsets, first } = this.#source;
    const known = this.#entries;
    const entries: Entry[] = [];
    const picked: Entry[] = [];
    for (let place = 0, at = 0, index = 0; place <= known.length; place++) {
      const entry = place < known.length ? known[place] : undefined;
      for (const end = entry ? entry.first : this.#sourceCount; at < end; at++) {
        if (!test(buffer, start + (offsets[first + at] as number), index++)) continue;
        const found = this.#entryAt(at);
        entries.push(found);
        picked.push(found);
      }
      if (!entry) break;
      if (!entry.isRemoved && test(entry.label.buffer, entry.label.start, index++)) picked.push(entry);
      entries.push(entry);
      at = entry.end;
    }
    this.#entries = entries;
    return picked;
  }

  /** Adds it before `next` if that is one of this container's entries, and else at the end. */
  add(step: Step, value: Value, next?: Entry): Entry {
    const label = typeof step === 'number' ? NO_LABEL : step.label;
    const place = next ? this.#entries.indexOf(next) : -1;
    if (next && place >= 0) return this.#insert(new Entry(value, label, next.first), place);
    return this.#insert(new Entry(value, label, this.#sourceCount), this.#entries.length);
  }

  prepend(members: readonly Member[]): void {
    this.#entries.unshift(...members.map(([name, value]) => new Entry(value, name.label)));
  }

  /** The list becomes its own. */
  keepOnly(entries: Entry[]): void {
    for (const entry of entries) {
      entry.first = 0;
      entry.end = 0;
    }
    this.#entries = entries;
    this.#sourceCount = 0;
  }

  /** Its JSON in a buffer of its own, with an outline, so that nobody has to scan it. */
  write(): Outlined {
    return this.#writeTo(Buffer.allocUnsafe(this.byteLength), 0);
  }

  /** It recurses only as deep as a path has led. */
  #writeTo(target: Buffer, start: number): CompactValue {
    const { count } = this;
    const offsets = count > MAX_OUTLINE ? new Uint32Array(count) : new Array<number>(count);
    const { buffer, start: sourceStart, offsets: sourceOffsets, first } = this.#source;
    const entries = this.#entries;
    let inner: CompactValue | undefined;
    let at = start;
    for (let place = 0, next = 0, written = 0; place <= entries.length; place++) {
      const entry = place < entries.length ? entries[place] : undefined;
      const end = entry ? entry.first : this.#sourceCount;
      if (next < end) {
        target[at++] = COMMA;
        const from = this.#startOf(next);
        const shift = at - start - (from - sourceStart);
        for (; next < end; next++) offsets[written++] = (sourceOffsets[first + next] as number) + shift;
        at = copy(buffer, from, this.#startOf(end) - 1, target, at);
      }
      if (!entry) break;
      next = entry.end;
      if (entry.isRemoved) continue;
      const { label, value } = entry;
      target[at++] = COMMA;
      offsets[written++] = at - start;
      at = copy(label.buffer, label.start, label.end, target, at);
      if (value instanceof Container) {
        const child = value.#writeTo(target, at);
        if (child.byteLength > (inner?.byteLength ?? 0)) inner = child;
        at = child.end;
      } else at = copy(value.buffer, value.start, value.end, target, at);
    }
    // The bracket takes the place of the first comma.
    const end = Math.max(at, start + 1);
    target[start] = this.isArray ? OPEN_ARRAY : OPEN_OBJECT;
    target[end] = this.isArray ? CLOSE_ARRAY : CLOSE_OBJECT;
    return new CompactValue(target, start, end + 1, offsets, inner);
  }

  #lastNamed(name: Name, isExact: boolean): Entry | undefined {
    const { buffer, start, offsets, first } = this.#source;
    const entries = this.#entries;
    for (let place = entries.length, at = this.#sourceCount - 1; ; place--) {
      const entry = place > 0 ? entries[place - 1] : undefined;
      for (const least = entry ? entry.end : 0; at >= least; at--) {
        const isFound = isNamed(buffer, start + (offsets[first + at] as number), name, isExact);
        if (isFound) return this.#insert(this.#entryAt(at), place);
      }
      if (!entry || (!entry.isRemoved && isNamed(entry.label.buffer, entry.label.start, name, isExact))) return entry;
      at = entry.first - 1;
    }
  }

  /** `splice` would cost more than the search. */
  #insert(entry: Entry, place: number): Entry {
    const entries = this.#entries;
    for (let at = entries.push(entry) - 1; at > place; at--) entries[at] = entries[at - 1] as Entry;
    entries[place] = entry;
    return entry;
  }

  #entryAt(index: number): Entry {
    const { buffer, inner } = this.#source;
    const start = this.#startOf(index);
    const valueStart = this.isArray ? start : endOfString(buffer, start) + 1;
    const value = inner?.start === valueStart ? inner : new ByteSlice(buffer, valueStart, this.#startOf(index + 1) - 1);
    return new Entry(value, this.isArray ? NO_LABEL : new ByteSlice(buffer, start, valueStart), index, index + 1);
  }

  /** The one after the last starts at the end, as if the bracket were a comma. */
  #startOf(index: number): number {
    const source = this.#source;
    return index < source.count ? startOfEntry(source, index) : source.end;
  }
}

/** The first byte of its JSON, which tells its kind. */
export function initialOf(value: Value): number | undefined {
  if (value instanceof Container) return value.isArray ? OPEN_ARRAY : OPEN_OBJECT;
  return value.buffer[value.start];
}

export function isNull(value: Value): boolean {
  return initialOf(value) === 0x6e /* n */;
}

export function sliceOf(value: Value): ByteSlice {
  return value instanceof Container ? value.write() : value;
}

function isNamed(bytes: Buffer, start: number, name: Name, isExact: boolean): boolean {
  return isExact ? name.mayBeAt(bytes, start) && name.isAt(bytes, start) : name.fitsAt(bytes, start);
}

/** Gives where the copy ends. */
export function copy(source: Buffer, start: number, end: number, target: Buffer, at: number): number {
  if (end - start > SHORT_COPY_BYTES) return at + source.copy(target, at, start, end);
  let next = at;
  for (let from = start; from < end; from++) target[next++] = source[from] as number;
  return next;
}
