import { afterEach, expect, test, vi } from 'vitest';
import { StateCommitter } from '../../../src/engine/state/state-committer.js';
import { Timeline } from '../../../src/engine/state/timeline.js';
import { Unit } from '../../../src/stores/state/unit.js';
import { search, seedsUpTo, simulate } from '../simulate.js';
import { StatefulWorld } from './world.js';

const QUICK_SEEDS = 12;

afterEach(() => void vi.restoreAllMocks());

test.each(process.env.SEED ? [Number(process.env.SEED)] : seedsUpTo(QUICK_SEEDS))(
  'seed %i keeps every promise',
  (seed) => simulate(StatefulWorld, seed),
);

test('a seed repeats its run', async () => {
  expect(await simulate(StatefulWorld, 7)).toEqual(await simulate(StatefulWorld, 7));
});

/** Each is planted in the real code, through a public method. */
const BUGS = {
  'a cut one chunk off': {
    breaks: 'exact state',
    plant() {
      const { moveTo } = StateCommitter.prototype;
      const lastMoves = new WeakMap();
      vi.spyOn(StateCommitter.prototype, 'moveTo').mockImplementation(function (...move) {
        moveTo.apply(this, lastMoves.get(this) ?? move);
        lastMoves.set(this, move);
      });
    },
  },
  'a commit before delivery': {
    breaks: 'delivery before the commit',
    // What leaves the last stateful step holds no cut back.
    plant() {
      const { ticket } = Timeline.prototype;
      const noGate = { hold() {}, release() {} };
      vi.spyOn(Timeline.prototype, 'ticket').mockImplementation(function (gate, time) {
        return ticket.call(this, gate.level === this.states.length ? noGate : gate, time);
      });
    },
  },
  'a commit without the fence': {
    breaks: 'the fence holds',
    // The head is replaced, whoever wrote it last.
    plant() {
      const { swap } = Unit.prototype;
      vi.spyOn(Unit.prototype, 'swap').mockImplementation(async function (base, change) {
        return swap.call(this, change.header ? { ...base, tag: (await this.head()).tag } : base, change);
      });
    },
  },
};

test.each(Object.entries(BUGS))('the checker catches %s', async (_bug, { breaks, plant }) => {
  plant();
  await expect(search(StatefulWorld, 20 * QUICK_SEEDS)).rejects.toThrow(
    new RegExp(`^Seed \\d+, at \\d+ ms: ${breaks}:`),
  );
});
