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
  ) {}

  /** Undefined unless the value is an object or an array. */
  open(): Container | undefined {
    if (this.value instanceof Container) return this.value;
    if (!isOpener(initialOf(this.value))) return undefined;
    this.value = new Container(outline(this.value) as Outlined);
    return this.value;
  }
}

/** Entries in a row that nobody has asked for. They stay one range, since there may be millions. */
class Run {
  constructor(
    readonly first: number,
    readonly last: number,
  ) {}
}

/** Is told where an entry starts, and its place among those that are left. */
type EntryTest = (bytes: Buffer, start: number, index: number) => boolean;

export class Container {
  readonly isArray: boolean;
  readonly #source: Outlined;
  #parts: (Entry | Run)[];

  constructor(source: Outlined) {
    this.isArray = initialOf(source) === OPEN_ARRAY;
    this.#source = source;
    this.#parts = source.count > 0 ? [new Run(0, source.count - 1)] : [];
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
    let count = 0;
    for (const part of this.#parts) count += part instanceof Run ? part.last - part.first + 1 : Number(!part.isRemoved);
    return count;
  }

  get byteLength(): number {
    let length = 1;
    for (const part of this.#parts) {
      if (part instanceof Run) length += this.#endOf(part.last) - startOfEntry(this.#source, part.first) + 1;
      else if (!part.isRemoved) length += part.label.byteLength + part.value.byteLength + 1;
    }
    return Math.max(length, '{}'.length);
  }

  /** The entry that `get` finds: the last that has the very name, or else the last that it fits. */
  find(step: Step): Entry | undefined {
    if (this.isArray !== (typeof step === 'number')) return undefined;
    if (typeof step === 'number') return this.pick((_bytes, _start, index) => index === step)[0];
    return this.#lastNamed(step, true) ?? (step.casing === 'exact' ? undefined : this.#lastNamed(step, false));
  }

  /** All the entries that pass the test, in order. */
  pick(test: EntryTest): Entry[] {
    const source = this.#source;
    const picked: Entry[] = [];
    const parts: (Entry | Run)[] = [];
    let index = 0;
    for (const part of this.#parts) {
      if (part instanceof Entry) {
        if (!part.isRemoved && test(part.label.buffer, part.label.start, index++)) picked.push(part);
        parts.push(part);
        continue;
      }
      let { first } = part;
      for (let at = first; at <= part.last; at++) {
        if (!test(source.buffer, startOfEntry(source, at), index++)) continue;
        const entry = this.#entryAt(at);
        if (first < at) parts.push(new Run(first, at - 1));
        parts.push(entry);
        picked.push(entry);
        first = at + 1;
      }
      if (first <= part.last) parts.push(new Run(first, part.last));
    }
    this.#parts = parts;
    return picked;
  }

  /** Adds it before `next` if that is one of this container's entries, and else at the end. */
  add(step: Step, value: Value, next?: Entry): Entry {
    const entry = new Entry(value, typeof step === 'number' ? NO_LABEL : step.label);
    const at = next ? this.#parts.indexOf(next) : -1;
    if (at < 0) this.#parts.push(entry);
    else this.#parts.splice(at, 0, entry);
    return entry;
  }

  prepend(members: readonly Member[]): void {
    this.#parts.unshift(...members.map(([name, value]) => new Entry(value, name.label)));
  }

  keepOnly(entries: readonly Entry[]): void {
    this.#parts = [...entries];
  }

  /** Its JSON in a buffer of its own, with an outline, so that nobody has to scan it. */
  write(): Outlined {
    return this.#writeTo(Buffer.allocUnsafe(this.byteLength), 0);
  }

  /** It recurses only as deep as a path has led. */
  #writeTo(target: Buffer, start: number): CompactValue {
    const { count } = this;
    const offsets = count > MAX_OUTLINE ? new Uint32Array(count) : new Array<number>(count);
    const source = this.#source;
    let inner: CompactValue | undefined;
    let at = start;
    let written = 0;
    for (const part of this.#parts) {
      if (part instanceof Run) {
        target[at++] = COMMA;
        const from = startOfEntry(source, part.first);
        const shift = at - start - from;
        for (let index = part.first; index <= part.last; index++)
          offsets[written++] = startOfEntry(source, index) + shift;
        at = copy(source.buffer, from, this.#endOf(part.last), target, at);
      } else if (!part.isRemoved) {
        const { label, value } = part;
        target[at++] = COMMA;
        offsets[written++] = at - start;
        at = copy(label.buffer, label.start, label.end, target, at);
        if (value instanceof Container) {
          const child = value.#writeTo(target, at);
          if (child.byteLength > (inner?.byteLength ?? 0)) inner = child;
          at = child.end;
        } else at = copy(value.buffer, value.start, value.end, target, at);
      }
    }
    // The bracket takes the place of the first comma.
    const end = Math.max(at, start + 1);
    target[start] = this.isArray ? OPEN_ARRAY : OPEN_OBJECT;
    target[end] = this.isArray ? CLOSE_ARRAY : CLOSE_OBJECT;
    return new CompactValue(target, start, end + 1, offsets, inner);
  }

  #lastNamed(name: Name, isExact: boolean): Entry | undefined {
    const source = this.#source;
    const parts = this.#parts;
    for (let place = parts.length - 1; place >= 0; place--) {
      const part = parts[place] as Entry | Run;
      if (part instanceof Entry) {
        if (!part.isRemoved && isNamed(part.label.buffer, part.label.start, name, isExact)) return part;
        continue;
      }
      for (let at = part.last; at >= part.first; at--) {
        if (!isNamed(source.buffer, startOfEntry(source, at), name, isExact)) continue;
        const entry = this.#entryAt(at);
        const before = at > part.first ? [new Run(part.first, at - 1)] : [];
        const after = at < part.last ? [new Run(at + 1, part.last)] : [];
        parts.splice(place, 1, ...before, entry, ...after);
        return entry;
      }
    }
    return undefined;
  }

  #entryAt(index: number): Entry {
    const { buffer, inner } = this.#source;
    const start = startOfEntry(this.#source, index);
    const valueStart = this.isArray ? start : endOfString(buffer, start) + 1;
    const value = inner?.start === valueStart ? inner : new ByteSlice(buffer, valueStart, this.#endOf(index));
    return new Entry(value, new ByteSlice(buffer, start, valueStart));
  }

  #endOf(index: number): number {
    const source = this.#source;
    return (index + 1 < source.count ? startOfEntry(source, index + 1) : source.end) - 1;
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

function copy(source: Buffer, start: number, end: number, target: Buffer, at: number): number {
  if (end - start > SHORT_COPY_BYTES) return at + source.copy(target, at, start, end);
  let next = at;
  for (let from = start; from < end; from++) target[next++] = source[from] as number;
  return next;
}
