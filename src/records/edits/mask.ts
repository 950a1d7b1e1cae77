// Replaces what a user's pattern matches, in a JSON value of any kind.
import { createContext, Script } from 'node:vm';
import { ByteSlice } from '../../support/byte-slice.js';
import { matching } from '../split/text-body.js';
import { QUOTE } from '../syntax.js';
import { forEachToken } from '../tokens.js';
import { uneditable } from './draft.js';
import { textOfToken } from './hiding.js';

const MAX_MATCHING_MS = 2000;
const MAX_UNTIMED_STEPS = 1e8;
const REPEAT = /[*+]|\{\d+,/g;
const REPEATED_GROUP = /\)[*+{]/;
const ESCAPE_OR_CLASS = /\\.|\[(?:\\.|[^\\\]])*\]/gs;
const JSON_ESCAPE = /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g;
/** How often a string may have been put into JSON that was put into a string. */
const MAX_ESCAPE_LEVELS = 16;

type Range = [start: number, end: number];

export class Mask {
  readonly #pattern: RegExp;
  /** At worst, its time grows with this power of a text's length. A repeated group may double it at each letter. */
  readonly #degree: number;

  constructor(
    pattern: RegExp,
    private readonly replacement: string,
  ) {
    // A sticky pattern would stop at the first gap between two matches.
    this.#pattern = new RegExp(pattern, `${pattern.flags.replace(/[gy]/g, '')}g`);
    const shape = pattern.source.replace(ESCAPE_OR_CLASS, '_');
    this.#degree = REPEATED_GROUP.test(shape) ? Number.POSITIVE_INFINITY : 1 + (shape.match(REPEAT)?.length ?? 0);
  }

  /**
   * Masks each string, name and number of one record's values. A value with no match gives undefined.
   *
   * @param onMatch Is told each text that is replaced.
   */
  apply(values: readonly ByteSlice[], onMatch: (text: string) => void): (ByteSlice | undefined)[] {
    const run = (): (ByteSlice | undefined)[] => values.map((value) => this.#maskValue(value.bytes, onMatch));
    const bytes = values.reduce((sum, { byteLength }) => sum + byteLength, 0);
    const isTimed = bytes ** this.#degree > MAX_UNTIMED_STEPS;
    return matching('pattern', isTimed ? () => withinTime(run) : run);
  }

  #maskValue(json: Buffer, onMatch: (text: string) => void): ByteSlice | undefined {
    const parts: string[] = [];
    let copied = 0;
    forEachToken(json, (start, end) => {
      if (!isTextOrNumber(json[start] as number)) return;
      const text = textOfToken(json, start, end);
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
    const pattern = this.#pattern;
    // Most texts have no match, and `matchAll` would copy the pattern for each.
    for (const { 0: match, index } of text.search(pattern) < 0 ? [] : text.matchAll(pattern)) {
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

let stopwatch: { readonly script: Script; readonly context: { task?: (() => unknown) | undefined } } | undefined;

/** Only `vm` can stop a regular expression. It starts a thread to do so, which is why short work goes untimed. */
function withinTime<T>(task: () => T): T {
  stopwatch ??= { script: new Script('task()'), context: createContext() };
  const { script, context } = stopwatch;
  context.task = task;
  try {
    return script.runInContext(context, { timeout: MAX_MATCHING_MS });
  } catch (error) {
    // The error belongs to the other context, so it is no `Error` here.
    if (Object(error).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    const cure = 'Bound its repeats, as in \\S{1,64}@ for \\S+@, and put none inside another.';
    throw uneditable(`The pattern took longer than the limit of ${MAX_MATCHING_MS} ms on this record.`, cure);
  } finally {
    context.task = undefined;
  }
}
