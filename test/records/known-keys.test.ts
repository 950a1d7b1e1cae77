import { expect, test, vi } from 'vitest';
import { KnownKeys } from '../../src/records/known-keys.js';

const decode = (buffer, start, end) => buffer.toString('utf8', start, end);
const within = (text) => [Buffer.from(`<<${text}>>`), 2, 2 + Buffer.byteLength(text)];

test('decodes a spelling once', () => {
  const counted = vi.fn(decode);
  const known = new KnownKeys(counted);
  const spellings = ['aaaaa', 'aaaaaa', 'aaaaa', 'aaaaaa'];
  expect(spellings.map((text) => known.keyAt(...within(text)))).toEqual(spellings);
  expect(counted).toHaveBeenCalledTimes(2);
});

test('never mistakes one key for another, at any length, and past what it can remember', () => {
  const known = new KnownKeys(decode);
  const spellings = Array.from({ length: 60_000 }, (_, n) => String(n % 50_000).padStart(n % 100 ? n % 50 : 1100, 'é'));
  expect(spellings.filter((text) => known.keyAt(...within(text)) !== text)).toEqual([]);
});

test('tells apart spellings with one hash', () => {
  const mix = (hash, word) => Math.imul(hash ^ word ^ (hash >>> 15), 0x9e3779b1);
  const cancelling = (first) => {
    const hash = mix(8, first);
    return Buffer.from(Int32Array.of(first, hash ^ (hash >>> 15)).buffer);
  };
  const known = new KnownKeys((buffer) => String(buffer[0]));
  const firsts = Array.from({ length: 40 }, (_, index) => index % 20);
  expect(firsts.map((first) => known.keyAt(cancelling(first), 0, 8))).toEqual(firsts.map(String));
});
