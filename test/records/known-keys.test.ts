import { expect, test, vi } from 'vitest';
import { KnownKeys } from '../../src/records/known-keys.js';
import { ByteSlice } from '../../src/support/byte-slice.js';

const decode = ({ bytes }) => bytes.toString();
const within = (text) => new ByteSlice(Buffer.from(`<<${text}>>`), 2, 2 + Buffer.byteLength(text));

test('decodes a spelling once', () => {
  const counted = vi.fn(decode);
  const known = new KnownKeys(counted);
  const spellings = ['aaaaa', 'aaaaaa', 'aaaaa', 'aaaaaa'];
  expect(spellings.map((text) => known.keyOf(within(text)))).toEqual(spellings);
  expect(counted).toHaveBeenCalledTimes(2);
});

test('never mistakes one key for another, at any length, and past what it can remember', () => {
  const known = new KnownKeys(decode);
  const spellings = Array.from({ length: 60_000 }, (_, n) => String(n % 50_000).padStart(n % 100 ? n % 50 : 1100, 'é'));
  expect(spellings.filter((text) => known.keyOf(within(text)) !== text)).toEqual([]);
});

test('tells apart two spellings with one hash', () => {
  const mix = (hash, word) => Math.imul(hash ^ word ^ (hash >>> 15), 0x9e3779b1);
  const cancelling = (first) => {
    const hash = mix(8, first);
    return new ByteSlice(Buffer.from(Int32Array.of(first, hash ^ (hash >>> 15)).buffer));
  };
  const known = new KnownKeys(({ buffer }) => String(buffer[0]));
  expect([1, 2, 1].map((first) => known.keyOf(cancelling(first)))).toEqual(['1', '2', '1']);
});
