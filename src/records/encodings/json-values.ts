import { isUtf8 } from 'node:buffer';
import { Payload } from '../payload.js';
import { MAX_DEPTH, Scanner } from '../scanner.js';
import { isOpener, isSpace, QUOTE, skipSpace } from '../syntax.js';
import { NOT_UTF8 } from './charset.js';
import type { Emit } from './reader.js';

const NOT_JSON = `The record is not valid JSON, or is nested deeper than the limit of ${MAX_DEPTH}.`;

/** Passes on each JSON value of a piece, or else the whole piece as a defect. A blank piece has none. */
export function jsonValuesTo(emit: Emit): Emit {
  return (piece) => {
    const values = piece.defect ?? valuesOf(piece.value);
    if (typeof values === 'string') emit({ ...piece, defect: values });
    else for (const value of values) emit({ value, line: piece.line });
  };
}

/** The values, or why there are none. */
function valuesOf({ buffer, start, end, bytes }: Payload): Payload[] | string {
  if (!isUtf8(bytes) || bytes.includes(0)) return NOT_UTF8;
  const values: Payload[] = [];
  const scanner = new Scanner(buffer, end);
  for (let at = skipSpace(buffer, start, end); at < end; ) {
    const valueEnd = scanner.scan(at);
    // Otherwise the date 2025-10-11 would pass for three numbers.
    const isDelimited = isOpener(buffer[at]) || buffer[at] === QUOTE || valueEnd === end || isSpace(buffer[valueEnd]);
    if (valueEnd < 0 || !isDelimited) return NOT_JSON;
    values.push(new Payload(buffer, at, valueEnd));
    at = skipSpace(buffer, valueEnd, end);
  }
  return values;
}
