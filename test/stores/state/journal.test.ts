import { expect, test } from 'vitest';
import type { Shelf } from '../../../src/stores/state/backend.js';
import { Journal } from '../../../src/stores/state/journal.js';
import { memoryBackend } from '../../../src/stores/state/memory-backend.js';
import { systemClock } from '../../../src/support/clock.js';
import { RxhubError } from '../../../src/support/errors.js';
import { range } from '../../helpers/pipeline.js';
import { Random } from '../../helpers/random.mjs';
import { until } from '../../helpers/until.js';
import { actor, actorsOf, headerAt, patientClock, stored, take } from './state-suite.js';

/** Time stands still on it, so the journal never waits for a turn. */
const stillClock = { ...patientClock, now: () => 0 };

/** A journal in memory that counts its writes. `overrides` takes the place of some requests. */
function counted(overrides: Partial<Shelf> = {}, clock = stillClock) {
  const shelf = memoryBackend().shelf('hub');
  const written = { requests: 0, bytes: 0 };
  const warnings: string[] = [];
  const count = (bytes: Buffer): Buffer => {
    written.requests++;
    written.bytes += bytes.length;
    return bytes;
  };
  const counting: Shelf = {
    ...shelf,
    create: (name, bytes) => shelf.create(name, count(bytes)),
    swapHead: (bytes, tag) => shelf.swapHead(count(bytes), tag),
    ...overrides,
  };
  const journal = new Journal({ units: async () => ['hub'], shelf: () => counting }, clock, (text) =>
    warnings.push(text),
  );
  return { journal, shelf, written, warnings };
}

const device = (index: number, state = 'x'.repeat(40)) => actor(`device-${index}`, state, [['quiet', 1.8e12]]);
const idle = () => new Promise((resolve) => setImmediate(resolve));

test('a large commit in any order, with repeats, gives each actor once', async () => {
  const random = new Random(1);
  const changes = range(30_000).map((at) => actor(String(random.between(0, 9999)), at % 5 ? String(at) : undefined));
  const { journal } = counted();
  await (await take(journal)).commit(headerAt(1), changes);
  const last = new Map(changes.map((change) => [change.key, change]));
  const expected = [...last.keys()].sort().map((key) => last.get(key));
  expect((await stored(journal)).actors).toEqual(expected.filter(({ state }) => state !== undefined));
});

test('a commit takes two requests, and writes about what its changes take', async () => {
  const { journal, written } = counted();
  const fence = await take(journal);
  await fence.commit(
    headerAt(1),
    range(50_000).map((index) => device(index)),
  );
  await idle();
  Object.assign(written, { requests: 0, bytes: 0 });
  await fence.commit(
    headerAt(2),
    range(1000).map((index) => device(index * 50)),
  );
  await idle();
  expect(written.requests).toBe(2);
  expect(written.bytes).toBeLessThan(1000 * 90);
});

test('an hour of small commits neither rewrites a large state nor leaves many objects', async () => {
  const { journal, shelf, written } = counted();
  const fence = await take(journal);
  await fence.commit(
    headerAt(0),
    range(50_000).map((index) => device(index)),
  );
  const first = await shelf.list();
  written.bytes = 0;
  let mostObjects = 0;
  for (const second of range(3600)) {
    await fence.commit(
      headerAt(second),
      range(10).map((index) => device(second * 10 + index, 'y')),
    );
    await idle();
    mostObjects = Math.max(mostObjects, (await shelf.list()).length);
  }
  expect(await shelf.list()).toEqual(expect.arrayContaining(first));
  expect(mostObjects).toBeLessThan(100);
  expect(written.bytes / 3600).toBeLessThan(5000);
});

test('actors that are gone leave nothing behind', async () => {
  const { journal, shelf } = counted();
  const fence = await take(journal);
  for (const at of range(8)) await fence.commit(headerAt(at), [actor(String(at >> 1), at % 2 ? undefined : '1')]);
  await fence.close();
  expect(await shelf.list()).toEqual([]);
});

test('owners that each commit once and are killed still compact', async () => {
  const { journal } = counted();
  for (const at of range(100)) await (await take(journal)).commit(headerAt(at), [device(at)]);
  expect((await journal.head('hub')).segments.length).toBeLessThanOrEqual(49);
});

test('a reader whose segments were compacted away is told to open the unit again', async () => {
  const { journal, shelf } = counted();
  const fence = await take(journal);
  await fence.commit(headerAt(0), [device(0)]);
  const [part] = await shelf.list();
  const state = await journal.read('hub');
  for (const at of range(7)) await fence.commit(headerAt(at), [device(0)]);
  await until(async () => !(await shelf.list()).includes(part));
  await expect(actorsOf(state)).rejects.toMatchObject({ code: 'state-changed', kind: 'weather' });
  expect((await stored(journal)).actors).toEqual([device(0)]);
});

test('damage that a compaction finds fails the next commit', async () => {
  const { journal, shelf } = counted();
  const fence = await take(journal);
  await fence.commit(headerAt(0), [device(0)]);
  await shelf.delete((await shelf.list())[0]);
  for (const at of range(7)) await fence.commit(headerAt(at), [device(0)]);
  await idle();
  await expect(fence.commit(headerAt(8), [])).rejects.toMatchObject({ code: 'state-damaged' });
});

test('a store that refuses to delete is told of once, and commits go on', async () => {
  const refusal = new RxhubError('storage-unauthorized', 'Not allowed.', { kind: 'access' });
  const { journal, warnings } = counted({ delete: () => Promise.reject(refusal) });
  const fence = await take(journal);
  for (const at of range(30)) await fence.commit(headerAt(at), [device(0)]).then(idle);
  expect(warnings).toEqual(['The stored state could not be compacted: Not allowed.']);
});

test('long work gives up the event loop', async () => {
  let [now, turnCount, mostInOneTurn, inThisTurn] = [0, 0, 0, 0];
  // Each look at this clock takes a millisecond, and the journal looks before each block.
  const clock = {
    ...systemClock,
    now() {
      mostInOneTurn = Math.max(mostInOneTurn, ++inThisTurn);
      return now++;
    },
    nextTurn: (run: () => void) =>
      systemClock.nextTurn(() => {
        [turnCount, inThisTurn] = [turnCount + 1, 0];
        run();
      }),
  };
  const { journal } = counted({}, clock);
  await (await take(journal)).commit(
    headerAt(1),
    range(50_000).map((index) => device(index)),
  );
  await stored(journal);
  expect(turnCount).toBeGreaterThan(20);
  expect(mostInOneTurn).toBeLessThan(20);
});
