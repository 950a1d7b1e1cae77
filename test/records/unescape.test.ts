import fc from 'fast-check';
import { expect, test } from 'vitest';
import { bytesOfString } from '../../src/records/unescape.js';
import { ByteSlice } from '../../src/support/byte-slice.js';

const PARTS = ['a', 'u', 'é', '🌱', '\\"', '\\\\', '\\/', '\\b', '\\f', '\\n', '\\r', '\\t'];
const CODES = ['\\u0022', '\\u0000', '\\u00e9', '\\ud83c', '\\udf31'];

test.each([[PARTS], [[...PARTS, ...CODES]]])('the bytes of a string are those of what JSON.parse gives', (parts) => {
  const property = fc.property(fc.string({ unit: fc.constantFrom(...parts) }), (spelling) => {
    const json = Buffer.from(`["${spelling}"]`);
    const [text] = JSON.parse(json.toString());
    const bytes = bytesOfString(new ByteSlice(json, 1, json.length - 1));
    expect(bytes).toEqual(/\p{Surrogate}/u.test(text) ? undefined : Buffer.from(text));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
