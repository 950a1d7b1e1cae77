import { expect } from 'vitest';
import { createDecoder } from '../../../src/records/encodings/decoder.js';

export async function readInChunks(input, options, chunkBytes, maxEventBytes = 2 ** 26) {
  const bytes = Buffer.from(input);
  const pieces = [];
  const reader = (await createDecoder(options, maxEventBytes))((piece) => pieces.push(piece));
  for (let at = 0; at < bytes.length; at += chunkBytes) reader.read(Buffer.from(bytes.subarray(at, at + chunkBytes)));
  reader.end();
  return pieces;
}

const shown = ({ value, line, defect }) => (defect ? { line, text: value.text(), defect } : value.text());

/** Each record's text, or `{ line, text, defect }`. Also checks that the size of the chunks makes no difference. */
export async function read(input, options = {}) {
  const results = [];
  for (const chunkBytes of [2 ** 30, 7, 1]) {
    const pieces = await readInChunks(input, options, chunkBytes);
    results.push(pieces.map(shown));
  }
  for (const result of results) expect(result).toEqual(results[0]);
  return results[0];
}

/** As `read`, for an input that is stopped before its end. */
export async function readUpToCut(input, options = {}) {
  const pieces = [];
  const reader = (await createDecoder(options, 2 ** 26))((piece) => pieces.push(piece));
  reader.read(Buffer.from(input));
  reader.end('stopped');
  return pieces.map(shown);
}

export const rejected = (line, text, cause) => ({ line, text, defect: expect.stringContaining(cause) });
