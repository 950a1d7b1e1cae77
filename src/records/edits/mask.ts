// Replaces what a user's pattern matches, in a JSON value of any kind.
import { ByteSlice } from '../../support/byte-slice.js';
import { KnownKeys } from '../known-keys.js';
import { matching } from '../split/text-body.js';
import { COLON, QUOTE } from '../syntax.js';
import { forEachToken, stringOf } from '../tokens.js';
import { needsTiming, withinTime, worstStepsOf } from './backtracking.js';
import { spliceable, uneditable } from './draft.js';

const NOT_PLAIN = /[\\\x80-\xff]/g;
const NOT_ASCII = /[\x80-\uffff]/;
const JSON_ESCAPE = /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g;
/** How often a string may have been put into JSON that was put into a string. */
const MAX_ESCAPE_LEVELS = 16;

type Range = [start: number, end: number];

export class Mask {
  readonly #pattern: RegExp;
  readonly #worstSteps: (length: number) => number;
  readonly #isUnicode: boolean;
  #cleanNames: KnownKeys<boolean> | undefined;

  constructor(
    pattern: RegExp,
    private readonly replacement: string,
  ) {
    // A sticky pattern would stop at the first gap between two matches.
    this.#pattern = new RegExp(pattern, `${pattern.flags.replace(/[gy]/g, '')}g`);
    this.#isUnicode = /[uv]/.test(pattern.flags);
    this.#worstSteps = worstStepsOf(pattern);
  }

  /**
   * Masks each string, name and number of one record's values. A value with no match gives undefined.
   *
   * @param onMatch Is told each text that is replaced.
   */
  apply(values: readonly ByteSlice[], onMatch: (text: string) => void): (ByteSlice | undefined)[] {
    const run = (): (ByteSlice | undefined)[] => values.map((value) => this.#maskValue(value, onMatch));
    return matching('pattern', () => withinTime(this.#worstStepsFor(values), run));
  }

  #worstStepsFor(values: readonly ByteSlice[]): number {
    let steps = 0;
    for (const { byteLength } of values) steps += this.#worstSteps(byteLength);
    if (!needsTiming(steps)) return steps;
    // Each token is searched alone, which is far less work than one text of that length.
    steps = 0;
    for (const { bytes } of values) {
      forEachToken(bytes, (start, end) => {
        steps += this.#worstSteps(end - start);
      });
    }
    return steps;
  }

  #maskValue(value: ByteSlice, onMatch: (text: string) => void): ByteSlice | undefined {
    const { buffer, start, end } = value;
    if (buffer[start] !== QUOTE) return this.#maskTokens(value.bytes, onMatch);
    const text = stringOf(buffer, start, end);
    const masked = this.#maskText(text, onMatch);
    return masked === text ? undefined : spliceable(masked);
  }

  #maskTokens(json: Buffer, onMatch: (text: string) => void): ByteSlice | undefined {
    // One character for each byte. Most tokens are plain ASCII, and slicing those is far cheaper than decoding each.
    const raw = json.toString('latin1');
    let result = '';
    let copied = 0;
    let nextNotPlain = -1;
    forEachToken(json, (start, end) => {
      if (!isTextOrNumber(json[start] as number)) return;
      if (json[end] === COLON && this.#isCleanName(json, start, end)) return;
      if (nextNotPlain < start) nextNotPlain = indexOfNotPlain(raw, start);
      const quotes = json[start] === QUOTE ? 1 : 0;
      const isPlain = nextNotPlain >= end;
      const text = isPlain ? raw.slice(start + quotes, end - quotes) : stringOf(json, start, end);
      const masked = this.#maskText(text, onMatch);
      if (masked === text) return;
      result += raw.slice(copied, start) + asLatin1(JSON.stringify(masked));
      copied = end;
    });
    return copied > 0 ? new ByteSlice(Buffer.from(result + raw.slice(copied), 'latin1')) : undefined;
  }

  /** Names are half of the tokens, and come again in every record. */
  #isCleanName(json: Buffer, start: number, end: number): boolean {
    this.#cleanNames ??= new KnownKeys(
      (bytes, from, to) => this.#matchesIn(stringOf(bytes, from, to), () => {}).length === 0,
    );
    return this.#cleanNames.keyAt(json, start, end);
  }

  #maskText(text: string, onMatch: (text: string) => void): string {
    const ranges = this.#matchesIn(text, onMatch);
    if (ranges.length === 0) return text;
    if (ranges.length > 1) ranges.sort(([one], [other]) => one - other);
    let masked = '';
    let copied = 0;
    for (const [start, end] of ranges) {
      if (start >= copied) masked += text.slice(copied, start) + this.replacement;
      copied = Math.max(copied, end);
    }
    return masked + text.slice(copied);
  }

  /** JSON in a string keeps its own escapes, which may spell `@` or `/`, or join an `n` to the word after a newline. */
  #matchesIn(text: string, onMatch: (text: string) => void, level = 0): Range[] {
    const ranges: Range[] = [];
    const pattern = this.#pattern;
    // `matchAll` would copy the pattern for each text.
    pattern.lastIndex = 0;
    for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
      if (match[0] === '')
        pattern.lastIndex += this.#isUnicode && (text.codePointAt(match.index) ?? 0) > 0xffff ? 2 : 1;
      else {
        onMatch(match[0]);
        ranges.push([match.index, pattern.lastIndex]);
      }
    }
    const inner = unescaped(text);
    if (!inner) return ranges;
    if (level === MAX_ESCAPE_LEVELS) {
      throw uneditable(`A string has more levels of escapes than the limit of ${MAX_ESCAPE_LEVELS}.`);
    }
    const hidden = this.#matchesIn(inner.text, onMatch, level + 1);
    return ranges.concat(hidden.map((range) => range.map((at) => inner.places[at]) as Range));
  }
}

/** The text with JSON's escapes spelled out, and where each character was. Undefined if it seems to have none. */
function unescaped(escaped: string): { text: string; places: Uint32Array } | undefined {
  // With no quote it is no JSON, and the `\t` of `CORP\tom` is no tab.
  const mayBeJson = escaped.includes('\\') && (/["']/.test(escaped) || escaped.includes('\\u'));
  if (!mayBeJson) return undefined;
  const places = new Uint32Array(escaped.length + 1);
  let [count, next] = [0, 0];
  const text = escaped.replace(JSON_ESCAPE, (sequence, at: number) => {
    while (next <= at) places[count++] = next++;
    next = at + sequence.length;
    return JSON.parse(`"${sequence}"`);
  });
  while (next <= escaped.length) places[count++] = next++;
  return text === escaped ? undefined : { text, places };
}

function indexOfNotPlain(raw: string, start: number): number {
  NOT_PLAIN.lastIndex = start;
  return NOT_PLAIN.test(raw) ? NOT_PLAIN.lastIndex - 1 : raw.length;
}

/** One character for each byte of its UTF-8. */
function asLatin1(text: string): string {
  return NOT_ASCII.test(text) ? Buffer.from(text).toString('latin1') : text;
}

function isTextOrNumber(initial: number): boolean {
  return initial === QUOTE || initial === 0x2d /* - */ || (initial >= 0x30 && initial <= 0x39);
}
