import fc from 'fast-check';
import { expect, test } from 'vitest';
import { partitionOfKey } from '../../src/azure/partition-key.js';

test.each([
  ['a', 32, 18463, 18],
  ['A', 32, 18463, 18],
  ['7', 32, 30195, 29],
  ['key1', 32, 2000, 1],
  ['device-9', 32, 32722, 31],
  ['Straße', 32, 2550, 2],
  ['a😀b', 32, 22824, 22],
  ['é', 32, 8655, 8],
  ['alpha', 4, 17131, 2],
  ['beta', 4, 1134, 0],
  ['device/42', 4, 25098, 3],
  ['0123456789ab', 8, 22482, 5],
  ['0123456789abc', 8, 3686, 0],
  ['hello world', 8, 16306, 3],
  ['p127522', 3, 21845, 2],
  ['p21116', 6, 16385, 3],
])('%s goes where the service puts it among %i partitions', (key, partitions, slot, partition) => {
  expect(partitionOfKey(key, partitions)).toBe(partition);
  expect(partitionOfKey(key, 32_767)).toBe(slot);
});

test('every key has a partition', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary', maxLength: 128 }), fc.integer({ min: 1, max: 1024 }), (key, count) => {
      expect(partitionOfKey(key, count)).toSatisfy((index) => Number.isInteger(index) && index >= 0 && index < count);
    }),
  );
});
