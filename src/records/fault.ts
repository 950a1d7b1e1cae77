// Says what is wrong with JSON. Reasons reach logs, so a token is named only if it is on a list, and else by its kind.
import { isUtf8 } from 'node:buffer';
import type { ByteSlice } from '../support/byte-slice.js';
import { scan } from './outline.js';
import { BACKSLASH, SPACE } from './syntax.js';

/** What other languages print where JSON has no word, or another. */
const KNOWN_WORD = /^(?:[-+]?(?:NaN|nan|Infinity|Inf|inf)|undefined|None|nil|Null|NULL|True|TRUE|False|FALSE)$/;
const WORD_CHARACTER = /[\w+.-]/;
/** Enough to tell a word's kind. */
const MAX_WORD_BYTES = 64;

const KINDS: readonly (readonly [start: RegExp, kind: string])[] = [
  [/^"/, 'an unexpected quote'],
  [/^'/, 'a single quote'],
  [/^,/, 'an unexpected comma'],
  [/^:/, 'an unexpected colon'],
  [/^[{}]/, 'an unexpected brace'],
  [/^[[\]]/, 'an unexpected bracket'],
  [/^\/[/*]/, 'a comment'],
];

interface Fault {
  /** Where the token starts, counted from the start of the JSON. */
  readonly at: number;
  readonly token: string;
}

/** The token in which a scan stopped, at `position` of the buffer. Undefined if the bytes had run out. */
export function faultAt({ buffer, start, end }: ByteSlice, position: number): Fault | undefined {
  if (position >= end) return undefined;
  const isInWord = (at: number): boolean =>
    at >= start && at < end && WORD_CHARACTER.test(String.fromCharCode(buffer[at] as number));
  const byte = buffer[position] as number;
  if (byte === BACKSLASH) return { at: position - start, token: 'a bad escape' };

  // A scan gets some way into a word that starts as a number or a literal does.
  let wordStart = position;
  let wordEnd = position;
  while (position - wordStart < MAX_WORD_BYTES && isInWord(wordStart - 1)) wordStart--;
  while (wordEnd - position < MAX_WORD_BYTES && isInWord(wordEnd)) wordEnd++;
  const word = buffer.toString('latin1', wordStart, wordEnd);
  const isControl = byte < SPACE && !KNOWN_WORD.test(word);
  if (isControl) return { at: position - start, token: 'a control character' };
  if (wordEnd > position || !isWhole(word)) return { at: wordStart - start, token: describeWord(word) };

  const next = buffer.toString('latin1', position, Math.min(end, position + 2));
  return { at: position - start, token: KINDS.find(([kind]) => kind.test(next))?.[1] ?? 'an unexpected character' };
}

/** Whether there is nothing wrong with the word before the fault, if there is one. */
function isWhole(word: string): boolean {
  return /^(?:true|false|null|-?\d.*\d|-?\d|)$/.test(word);
}

function describeWord(word: string): string {
  if (KNOWN_WORD.test(word)) return word;
  return /^[-+.\d]/.test(word) ? 'a malformed or misplaced number' : 'a bare word';
}

/** Why the bytes are not one JSON value in UTF-8. */
export function whyNotJson(json: ByteSlice): string {
  const position = isUtf8(json.bytes) ? scan(json) : undefined;
  if (typeof position !== 'number') return 'The record is not UTF-8 text.';
  const fault = faultAt(json, position);
  const problem = fault ? `${fault.token} at byte ${fault.at}` : `it is ${json.byteLength > 0 ? 'cut short' : 'empty'}`;
  return `The record is not valid JSON: ${problem}.`;
}
