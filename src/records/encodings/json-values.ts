import { isUtf8 } from 'node:buffer';
import { Payload } from '../payload.js';
import { reasonOf } from '../reason.js';
import { Scanner } from '../scanner.js';
import { readValues } from '../split/json-body.js';
import { DEFAULT_LIMITS } from '../split/rules.js';
import { isOpener, isSpace, QUOTE, skipPadding, trimPadding } from '../syntax.js';
import { NOT_UTF8 } from './charset.js';
import type { Emit } from './reader.js';

/**
 * Passes on each JSON value of a piece, mended as the splitter would, or else the whole piece as a defect. A blank piece
 * has none.
 */
export function jsonValuesTo(emit: Emit): Emit {
  return (piece) => {
    const values = piece.defect ?? valuesOf(piece.value);
    if (typeof values === 'string') emit({ ...piece, defect: values });
    else for (const value of values) emit({ value, line: piece.line });
  };
}

/** The values, or why there are none. */
function valuesOf(piece: Payload): Iterable<Payload> | string {
  if (!isUtf8(piece.bytes)) return NOT_UTF8;
  const { buffer, start, end } = piece;
  const scanner = new Scanner(buffer, end, 'strict', 0);
  const first = skipPadding(buffer, start, end);
  let valueEnd = first;
  let count = 0;
  for (let at = first; at < end; at = skipPadding(buffer, valueEnd, end), count++) {
    valueEnd = scanner.scan(at);
    // Otherwise the date 2025-10-11 would pass for three numbers, and so would 123 in UTF-16.
    const isDelimited = isOpener(buffer[at]) || buffer[at] === QUOTE || isSpace(buffer[valueEnd]);
    if (valueEnd < 0 || !(isDelimited || skipPadding(buffer, valueEnd, end) === end)) return mendedValuesOf(piece);
  }
  return count === 1 ? [new Payload(buffer, first, valueEnd)] : eachValueOf(piece, scanner);
}

/** Scans again, since millions of values are too many to keep until the last has proved valid. */
function* eachValueOf({ buffer, start, end }: Payload, scanner: Scanner): Generator<Payload> {
  for (let at = skipPadding(buffer, start, end); at < end; ) {
    const valueEnd = scanner.scan(at);
    yield new Payload(buffer, at, valueEnd);
    at = skipPadding(buffer, valueEnd, end);
  }
}

function mendedValuesOf(piece: Payload): readonly Payload[] | string {
  try {
    const read = readValues(piece, DEFAULT_LIMITS);
    if (read.kind === 'values') return read.values;
    // Text in UTF-16 is full of NULs.
    const { bytes } = piece;
    return bytes.subarray(0, trimPadding(bytes, 0, bytes.length)).includes(0) ? NOT_UTF8 : read.reason;
  } catch (error) {
    return reasonOf(error);
  }
}
