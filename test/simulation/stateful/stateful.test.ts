import { afterEach, expect, test, vi } from 'vitest';
import { Merge } from '../../../src/engine/state/merge.js';
import { StateOwner } from '../../../src/engine/state/owner.js';
import { StateCommitter } from '../../../src/engine/state/state-committer.js';
import { States } from '../../../src/engine/state/states.js';
import { Timeline } from '../../../src/engine/state/timeline.js';
import { OriginIds } from '../../../src/engine/tracking/delivery.js';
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
  'a checkpoint that does not wait for the state': {
    breaks: 'the checkpoint follows the state',
    plant() {
      const { wake } = StateOwner.prototype;
      const tenures = new Map();
      vi.spyOn(StateOwner.prototype, 'wake').mockImplementation(function (tributary) {
        tenures.set(tributary.id, tributary.partition.tenure);
        wake.call(this, tributary);
      });
      vi.spyOn(StateOwner.prototype, 'committedThrough').mockImplementation((id) => tenures.get(id)?.finishedThrough);
    },
  },
  'ids that differ from one reading to the next': {
    breaks: '(a repeat is the same|the outputs of a calm run)',
    plant() {
      let count = 0;
      const ids = new WeakMap();
      const { of } = OriginIds.prototype;
      vi.spyOn(OriginIds.prototype, 'of').mockImplementation(function (...names) {
        if (!ids.has(this)) ids.set(this, ++count);
        return `${ids.get(this)}/${of.apply(this, names)}`;
      });
    },
  },
  'state that is kept after its partitions are lost': {
    breaks: 'a stand-by holds nothing',
    plant: () => vi.spyOn(States.prototype, 'lose').mockImplementation((timeline) => timeline.end('lost', 'planted')),
  },
  'a merge that nothing wakes': {
    breaks: 'no silent stall',
    plant: () => vi.spyOn(Merge.prototype, 'wake').mockReturnValue(),
  },
};

test.each(Object.entries(BUGS))('the checker catches %s', async (_bug, { breaks, plant }) => {
  plant();
  await expect(search(StatefulWorld, 20 * QUICK_SEEDS)).rejects.toThrow(
    new RegExp(`^Seed \\d+, at \\d+ ms: ${breaks}:`),
  );
});
