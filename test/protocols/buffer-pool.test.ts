import { expect, test } from 'vitest';
import { Block, BufferPool } from '../../src/protocols/buffer-pool.js';

test('lends a buffer again only after it was given back, and only where it fits', () => {
  const pool = new BufferPool();
  const first = pool.take(100_000);
  expect(pool.take(100_000) === first).toBe(false);
  pool.giveBack(first);
  expect(pool.take(first.length + 1).length).toBeGreaterThan(first.length);
  expect([pool.take(90_000) === first, pool.take(90_000) === first]).toEqual([true, false]);
});

test('keeps at most 16 MiB idle', () => {
  const pool = new BufferPool();
  const takeMany = () => Array.from({ length: 20 }, () => pool.take(2 ** 20));
  const lent = takeMany();
  for (const buffer of lent) pool.giveBack(buffer);
  expect(takeMany().filter((buffer) => lent.includes(buffer)).length).toBe(Math.floor(2 ** 24 / lent[0].length));
});

test('a block is used again only once its last holder has released it, and only by one who fills most of it', () => {
  const block = new Block(100_000).hold();
  const isReused = (bytes) => new Block(bytes).buffer === block.buffer;
  block.release();
  expect(isReused(100_000)).toBe(false);
  block.release();
  expect([isReused(90_000), isReused(100_000), isReused(100_000)]).toEqual([false, true, false]);
});
