import { afterEach, expect, test, vi } from 'vitest';
import { Budget } from '../../src/engine/budget.js';
import { PartitionCursor } from '../../src/engine/reading/cursor.js';
import { Run } from '../../src/engine/run.js';
import { Lanes } from '../../src/engine/sending/lanes.js';
import { Sender } from '../../src/engine/sending/sender.js';
import { Ledger } from '../../src/engine/tracking/ledger.js';
import { TrackedRecord } from '../../src/engine/tracking/record.js';
import { Tenure } from '../../src/engine/tracking/tenure.js';
import { search, seedsUpTo, simulate } from './simulate.js';
import { World } from './world.js';

const QUICK_SEEDS = 24;

afterEach(() => void vi.restoreAllMocks());

test.each(process.env.SEED ? [Number(process.env.SEED)] : seedsUpTo(QUICK_SEEDS))(
  'seed %i keeps every promise',
  (seed) => simulate(World, seed),
);

test('a seed repeats its run', async () => {
  expect(await simulate(World, 7)).toEqual(await simulate(World, 7));
});

/** Each plants a bug in the real code, through a public method. */
const BUGS = {
  'no loss'() {
    const finish = Ledger.prototype.finish;
    vi.spyOn(Ledger.prototype, 'finish').mockImplementation(function (entry) {
      finish.call(this, entry);
      this.finishedThrough = entry.position;
    });
  },
  order() {
    const push = Lanes.prototype.push;
    vi.spyOn(Lanes.prototype, 'push').mockImplementation(function (_lane, record, limits) {
      push.call(this, undefined, record, limits);
    });
  },
  'bounded memory': () => vi.spyOn(Budget.prototype, 'admits').mockReturnValue(true),
  'no silent stall'() {
    vi.spyOn(Tenure.prototype, 'awaitRoom').mockReturnValue();
    vi.spyOn(Run.prototype, 'report').mockReturnValue();
  },
  'no send after a loss': () => vi.spyOn(TrackedRecord.prototype, 'isLost', 'get').mockReturnValue(false),
  'full progress'() {
    const { awaitRoom } = Tenure.prototype;
    vi.spyOn(Tenure.prototype, 'awaitRoom').mockImplementation(function () {
      awaitRoom.call(this, () => {});
    });
  },
  'nothing left running': () => vi.spyOn(Sender.prototype, 'stop').mockResolvedValue(),
  // Takes the hub's word for where a partition ends.
  'goes on where it was'() {
    const { plan } = PartitionCursor.prototype;
    vi.spyOn(PartitionCursor.prototype, 'plan').mockImplementation(function (range) {
      if (this.nextSequenceNumber > range.last.sequenceNumber + 1) this.refused();
      return plan.call(this, range);
    });
  },
};

test.each(Object.keys(BUGS))('the checker catches a bug that breaks “%s”, and prints the seed', async (promise) => {
  BUGS[promise]();
  await expect(search(World, 10 * QUICK_SEEDS)).rejects.toThrow(new RegExp(`^Seed \\d+, at \\d+ ms: ${promise}:`));
});
