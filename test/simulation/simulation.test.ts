import { afterEach, expect, test, vi } from 'vitest';
import { Budget } from '../../src/engine/budget.js';
import { Run } from '../../src/engine/run.js';
import { Dispatcher } from '../../src/engine/sending/dispatcher.js';
import { Claim } from '../../src/engine/tracking/claim.js';
import { Ledger } from '../../src/engine/tracking/ledger.js';
import { Watchdog } from '../../src/engine/watchdog.js';
import { seedsUpTo, simulate } from './simulate.js';

const QUICK_SEEDS = 24;

afterEach(() => void vi.restoreAllMocks());

test.each(process.env.SEED ? [Number(process.env.SEED)] : seedsUpTo(QUICK_SEEDS))(
  'seed %i keeps every promise',
  simulate,
);

test('a seed repeats its run', async () => {
  expect(await simulate(7)).toEqual(await simulate(7));
});

/** Each plants a bug in the real code. */
const BUGS = {
  'no loss'() {
    const finish = Ledger.prototype.finish;
    vi.spyOn(Ledger.prototype, 'finish').mockImplementation(function (entry) {
      Object.defineProperty(this, 'finishedThrough', { value: entry.position, configurable: true });
      finish.call(this, entry);
    });
  },
  order() {
    const push = Dispatcher.prototype.push;
    vi.spyOn(Dispatcher.prototype, 'push').mockImplementation(function (_lane, record, limits) {
      push.call(this, undefined, record, limits);
    });
  },
  'bounded memory': () => vi.spyOn(Budget.prototype, 'admits').mockReturnValue(true),
  'no silent stall'() {
    vi.spyOn(Budget.prototype, 'whenFreed').mockReturnValue();
    vi.spyOn(Run.prototype, 'report').mockReturnValue();
  },
  'no send after a loss': () => vi.spyOn(Claim.prototype, 'isLost', 'get').mockReturnValue(false),
  'full progress': () => vi.spyOn(Budget.prototype, 'whenFreed').mockReturnValue(),
  'nothing left running': () => vi.spyOn(Watchdog.prototype, 'stop').mockReturnValue(),
};

test.each(Object.keys(BUGS))('the checker catches a bug that breaks “%s”, and prints the seed', async (promise) => {
  BUGS[promise]();
  const search = async () => {
    for (const seed of seedsUpTo(QUICK_SEEDS)) await simulate(seed);
  };
  await expect(search()).rejects.toThrow(new RegExp(`^Seed \\d+, at \\d+ ms: ${promise}:`));
});
