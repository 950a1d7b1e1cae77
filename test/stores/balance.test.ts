import fc from 'fast-check';
import { expect, test } from 'vitest';
import { balance } from '../../src/stores/balance.js';

/** `owners[i]` holds partition i; a name in capitals has expired. */
function plan(owners, me, unwanted = [], members = []) {
  return balance({
    partitionIds: owners.map((_, id) => String(id)),
    owners: new Map(owners.flatMap((owner, id) => (/[a-z]/.test(owner) ? [[String(id), owner]] : []))),
    members,
    me,
    unwanted: new Set(unwanted),
  });
}

test('a lone replica takes all that is free or expired at once', () => {
  expect(plan(['', 'DEAD', 'a', 'DEAD'], 'a').toSorted()).toEqual(['0', '1', '2', '3']);
});

test('free partitions beyond its share are left to the others, until nobody has come for them', () => {
  expect(plan(['b', '', '', ''], 'a')).toEqual(['1', '2']);
  expect(plan(['', '', '', ''], 'a', [], ['a', 'b'])).toEqual(['0', '1']);
  expect(plan(['b', 'a', 'a', ''], 'a', ['3'])).toEqual(['1', '2', '3']);
});

test('a replica too many takes nothing', () => {
  expect(plan(['a', 'b'], 'c')).toEqual([]);
});

test('from any start, rounds in any order reach an even share, which then stays', () => {
  const names = ['a', 'b', 'c', 'd', 'e'];
  const start = fc.array(fc.constantFrom('', 'DEAD', ...names), { minLength: 1, maxLength: 40, size: 'max' });
  fc.assert(
    fc.property(start, fc.shuffledSubarray(names, { minLength: 1 }), (initial, replicas) => {
      const owners = initial.map((owner) => (replicas.includes(owner) ? owner : owner.toUpperCase()));
      const left = new Map();
      const round = () => {
        for (const me of replicas) {
          for (const id of plan(owners, me, left.get(me))) owners[id] = me;
          left.set(
            me,
            owners.flatMap((owner, id) => (/[a-z]/.test(owner) ? [] : [String(id)])),
          );
        }
      };
      for (let count = 0; count < 4; count++) round();
      const shares = replicas.map((me) => owners.filter((owner) => owner === me).length);
      expect(shares.reduce((a, b) => a + b)).toBe(owners.length);
      expect(Math.max(...shares) - Math.min(...shares)).toBeLessThanOrEqual(1);
      const settled = [...owners];
      round();
      expect(owners).toEqual(settled);
    }),
    { numRuns: 1000 },
  );
});
