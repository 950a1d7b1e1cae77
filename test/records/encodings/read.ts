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

/** Each record's text, or `{ line, text, defect }`. Also checks that the size of the chunks makes no difference. */
export async function read(input, options = {}) {
  const results = [];
  for (const chunkBytes of [2 ** 30, 7, 1]) {
    const pieces = await readInChunks(input, options, chunkBytes);
    results.push(
      pieces.map(({ value, line, defect }) => (defect ? { line, text: value.text(), defect } : value.text())),
    );
  }
  for (const result of results) expect(result).toEqual(results[0]);
  return results[0];
}

export const rejected = (line, text, cause) => ({ line, text, defect: expect.stringContaining(cause) });
