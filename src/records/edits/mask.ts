// Replaces what a user's pattern matches, in a JSON value of any kind.
import { ByteSlice } from '../../support/byte-slice.js';
import { matching } from '../split/text-body.js';
import { QUOTE } from '../syntax.js';
import { forEachToken, stringOf } from '../tokens.js';
import { withinTime, worstStepsOf } from './backtracking.js';
import { uneditable } from './draft.js';

const NOT_PLAIN = /[\\\x80-\xff]/;
const JSON_ESCAPE = /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g;
/** How often a string may have been put into JSON that was put into a string. */
const MAX_ESCAPE_LEVELS = 16;

type Range = [start: number, end: number];

export class Mask {
  readonly #pattern: RegExp;
  readonly #worstSteps: (length: number) => number;

  constructor(
    pattern: RegExp,
    private readonly replacement: string,
  ) {
    // A sticky pattern would stop at the first gap between two matches.
    this.#pattern = new RegExp(pattern, `${pattern.flags.replace(/[gy]/g, '')}g`);
    this.#worstSteps = worstStepsOf(pattern);
  }

  /**
   * Masks each string, name and number of one record's values. A value with no match gives undefined.
   *
   * @param onMatch Is told each text that is replaced.
   */
  apply(values: readonly ByteSlice[], onMatch: (text: string) => void): (ByteSlice | undefined)[] {
    let steps = 0;
    for (const { bytes } of values) {
      forEachToken(bytes, (start, end) => {
        steps += this.#worstSteps(end - start);
      });
    }
    const run = (): (ByteSlice | undefined)[] => values.map((value) => this.#maskValue(value.bytes, onMatch));
    return matching('pattern', () => withinTime(steps, run));
  }

  #maskValue(json: Buffer, onMatch: (text: string) => void): ByteSlice | undefined {
    // One character for each byte. Most tokens are plain ASCII, and slicing those is far cheaper than decoding each.
    const raw = json.toString('latin1');
    const parts: string[] = [];
    let copied = 0;
    forEachToken(json, (start, end) => {
      if (!isTextOrNumber(json[start] as number)) return;
      const spelled = json[start] === QUOTE ? raw.slice(start + 1, end - 1) : raw.slice(start, end);
      const isPlain = !NOT_PLAIN.test(spelled);
      if (isPlain && spelled.search(this.#pattern) < 0) return;
      const text = isPlain ? spelled : stringOf(json, start, end);
      const masked = this.#maskText(text, onMatch);
      if (masked === text) return;
      parts.push(json.toString('utf8', copied, start), JSON.stringify(masked));
      copied = end;
    });
    return parts.length > 0 ? new ByteSlice(Buffer.from(parts.join('') + json.toString('utf8', copied))) : undefined;
  }

  #maskText(text: string, onMatch: (text: string) => void): string {
    let masked = '';
    let copied = 0;
    for (const [start, end] of this.#matchesIn(text, onMatch).sort(([one], [other]) => one - other)) {
      if (start >= copied) masked += text.slice(copied, start) + this.replacement;
      copied = Math.max(copied, end);
    }
    return masked + text.slice(copied);
  }

  /** JSON in a string keeps its own escapes, which may spell `@` or `/`, or join an `n` to the word after a newline. */
  #matchesIn(text: string, onMatch: (text: string) => void, level = 0): Range[] {
    const ranges: Range[] = [];
    for (const { 0: match, index } of text.matchAll(this.#pattern)) {
      if (match === '') continue;
      onMatch(match);
      ranges.push([index, index + match.length]);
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

function isTextOrNumber(initial: number): boolean {
  return initial === QUOTE || initial === 0x2d /* - */ || (initial >= 0x30 && initial <= 0x39);
}
