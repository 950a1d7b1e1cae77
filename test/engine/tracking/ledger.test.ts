import assert from 'node:assert/strict';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Ledger } from '../../../src/engine/tracking/ledger.js';

test('the finished prefix is right after each step, in any order of tracking and finishing', () => {
  const step = fc.oneof(fc.constant('track'), fc.nat());
  fc.assert(
    fc.property(fc.array(step, { maxLength: 120, size: 'max' }), (steps) => {
      const ledger = new Ledger();
      const open = [];
      const isFinished = [];
      for (const next of steps) {
        if (next === 'track') {
          open.push({ index: isFinished.length, entry: ledger.track(isFinished.length) });
          isFinished.push(false);
        } else if (open.length > 0) {
          const [{ index, entry }] = open.splice(next % open.length, 1);
          ledger.finish(entry);
          isFinished[index] = true;
        }
        const prefix = isFinished.includes(false) ? isFinished.indexOf(false) : isFinished.length;
        assert.equal(ledger.finishedThrough, prefix === 0 ? undefined : prefix - 1);
        assert.equal(ledger.isSettled, open.length === 0);
      }
    }),
    { numRuns: 300 },
  );
});

test('one stuck batch holds the checkpoint without making the ledger grow', () => {
  const ledger = new Ledger();
  const stuck = ledger.track(0);
  for (let position = 1; position <= 10_000; position++) ledger.finish(ledger.track(position));
  expect([ledger.finishedThrough, stuck.next]).toEqual([undefined, undefined]);
  ledger.finish(stuck);
  expect(ledger.finishedThrough).toBe(10_000);
});
