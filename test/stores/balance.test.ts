import fc from 'fast-check';
import { expect, test } from 'vitest';
import { balance } from '../../src/stores/balance.js';

const NOW = 100_000;

/** `owners[i]` holds partition i; a name in capitals has expired. */
function plan(owners, me, leftBefore = []) {
  return balance({
    partitionIds: owners.map((_, id) => String(id)),
    ownerships: owners.map((ownerId, id) => ({
      partitionId: String(id),
      ownerId,
      renewedAt: /[A-Z]/.test(ownerId) ? NOW - 60_000 : NOW - 59_999,
    })),
    me,
    now: NOW,
    expiryMs: 60_000,
    leftBefore: new Set(leftBefore),
  });
}

test('a lone replica takes all that is free or expired at once', () => {
  expect(plan(['', 'DEAD', 'a', 'DEAD'], 'a').claim.toSorted()).toEqual(['0', '1', '2', '3']);
});

test('free partitions beyond its share are left to the others, for one round', () => {
  const owners = ['b', '', '', ''];
  expect(plan(owners, 'a')).toEqual({ claim: ['1', '2'], left: ['3'] });
  expect(plan(['b', 'a', 'a', ''], 'a', ['3'])).toEqual({ claim: ['1', '2', '3'], left: [] });
});

test('a replica too many takes nothing', () => {
  expect(plan(['a', 'b'], 'c').claim).toEqual([]);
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
          const decided = plan(owners, me, left.get(me));
          for (const id of decided.claim) owners[id] = me;
          left.set(me, decided.left);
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
