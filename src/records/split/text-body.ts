import { isUtf8 } from 'node:buffer';
import { ByteSlice } from '../../support/byte-slice.js';
import { RxhubError } from '../../support/errors.js';
import { Payload } from '../payload.js';
import { CARRIAGE_RETURN, LINE_FEED, skipSpace } from '../syntax.js';
import { NOT_UTF8, type Pieces, Rejected } from './pieces.js';
import type { TextRule } from './rules.js';

export type TextPlan = (body: Buffer, out: Pieces) => void;

export function planText(rule: TextRule): TextPlan {
  if (rule.type === 'lines') return splitAtBytes(LINE_FEED);
  return rule.type === 'delimiter' ? splitAtBytes(Buffer.from(rule.delimiter)) : splitAtMatches(rule.pattern);
}

/** At a line feed, a carriage return before it is a part of the break. */
function splitAtBytes(delimiter: Buffer | typeof LINE_FEED): TextPlan {
  const isLines = typeof delimiter === 'number';
  return (body, out) => {
    for (let start = 0; start < body.length; ) {
      const found = body.indexOf(delimiter, start);
      const end = found < 0 ? body.length : found;
      addUnlessBlank(body, start, isLines && body[end - 1] === CARRIAGE_RETURN ? end - 1 : end, out);
      start = end + (isLines ? 1 : delimiter.length);
    }
  };
}

function splitAtMatches(pattern: string): TextPlan {
  const separator = new RegExp(pattern, 'gm');
  return (body, out) => {
    if (!isUtf8(body)) {
      out.add(new Rejected(new ByteSlice(body), NOT_UTF8));
      return;
    }
    out.reserve(body.length);
    const text = body.toString();
    let start = 0;
    let textStart = 0;
    matching('pattern', () => {
      for (const { 0: match, index } of text.matchAll(separator)) {
        if (isInsidePair(text, index) || isInsidePair(text, index + match.length)) continue;
        const end = start + Buffer.byteLength(text.slice(textStart, index));
        addUnlessBlank(body, start, end, out);
        start = end + Buffer.byteLength(match);
        textStart = index + match.length;
      }
    });
    addUnlessBlank(body, start, body.length, out);
  };
}

/** Between the halves of a surrogate pair, which is inside a character of the body. */
function isInsidePair(text: string, index: number): boolean {
  return (text.codePointAt(index - 1) ?? 0) > 0xffff;
}

function addUnlessBlank(body: Buffer, start: number, end: number, out: Pieces): void {
  if (skipSpace(body, start, end) < end) out.add(new Payload(body, start, end));
}

/** Runs a user's regular expression. One that goes back over a long text can overflow, which costs only that record. */
export function matching<T>(setting: 'matches' | 'pattern', run: () => T): T {
  try {
    return run();
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    const problem = `The regular expression of ${setting} overflowed on a body this long.`;
    const cure = 'Repeat a class of characters, such as [^x]*, in place of a group.';
    throw new RxhubError('undecodable', problem, { setting, cure });
  }
}
