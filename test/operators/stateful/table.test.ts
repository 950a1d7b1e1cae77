import { expect, test } from 'vitest';
import { Arena } from '../../../src/operators/stateful/arena.js';
import { Table } from '../../../src/operators/stateful/table.js';
import { decodeState, encodeState } from '../../../src/records/state-codec.js';
import { range } from '../../helpers/pipeline.js';
import { Random } from '../../helpers/random.mjs';

const ODD_KEYS = ['', '\ud800', '\udc00', '\uffff', '😀', 'é', 'Ā', '\n'];
const compare = (a, b) => (a < b ? -1 : Number(a > b));

function cutInto(table, stored) {
  const add = ({ key, state, timers }) =>
    state === undefined ? stored.delete(key) : stored.set(key, { state: decodeState(state), timers: new Map(timers) });
  while (table.hasChanges) table.cutOne({ add });
}

test.each([1, 2, 3])('a table and its cuts agree with a plain Map, seed %i', (seed) => {
  const random = new Random(seed);
  const keys = [...ODD_KEYS, ...range(60).map(String)];
  const [table, model, stored] = [new Table('s'), new Map(), new Map()];
  for (const _ of range(5000)) {
    const key = random.pick(keys);
    const actor = table.find(key);
    expect(actor?.state).toBe(model.get(key)?.state);
    if (actor && random.chance(0.3)) {
      table.stop(actor);
      model.delete(key);
    } else {
      const state = 'é'.repeat(random.between(0, random.chance(0.02) ? 9000 : 90));
      const [name, dueAt] = [random.pick(['a', 'b', 'c']), random.chance(0.3) ? undefined : random.between(1, 9)];
      const timers = model.get(key)?.timers ?? new Map();
      table.change(actor ?? table.create(key), state, [[name, dueAt]]);
      if (dueAt === undefined) timers.delete(name);
      else timers.set(name, dueAt);
      model.set(key, { state, timers });
    }
    const all = [...model].flatMap(([key, { timers }]) => [...timers.values()].map((dueAt) => ({ key, dueAt })));
    const [first] = all.sort((a, b) => a.dueAt - b.dueAt || compare(a.key, b.key));
    expect([table.keys, table.timerCount, table.nextDue]).toEqual([model.size, all.length, first?.dueAt ?? Infinity]);
    if (first) expect(table.nextKey).toBe(first.key);
    if (!random.chance(0.02)) continue;
    cutInto(table, stored);
    expect(stored).toEqual(model);
  }
});

test.each([1, 2, 3])('scalars, shared timers and loaded actors agree with a plain Map too, seed %i', (seed) => {
  const random = new Random(seed);
  const keys = [...range(20).map(String), 'k'.repeat(90), `${'k'.repeat(89)}l`];
  const [model, stored] = [new Map(), new Map()];
  let table = new Table('s');
  for (const _ of range(5000)) {
    const key = random.pick(keys);
    const timers = model.get(key)?.timers ?? new Map();
    const [first] = [...timers].sort((a, b) => a[1] - b[1] || compare(a[0], b[0]));
    expect([table.peek(key), table.firstDueOf(key)]).toEqual([model.get(key)?.state, first?.[1] ?? Infinity]);
    const actor = table.find(key);
    if (first) expect(table.firstTimerOf(actor)).toBe(first[0]);
    if (actor && random.chance(0.3)) {
      table.stop(actor);
      model.delete(key);
    } else if (random.chance(0.8)) {
      const state = random.pick([true, 0, -0, 2.5, undefined, { n: 1 }]);
      const [name, dueAt] = [random.chance(0.9) ? 'a' : '\n', random.chance(0.2) ? undefined : random.between(1, 9)];
      table.change(actor ?? table.create(key), state, [[name, dueAt]]);
      if (dueAt === undefined) timers.delete(name);
      else timers.set(name, dueAt);
      model.set(key, { state, timers });
    }
    const dues = [...model.values()].map(({ timers }) => Math.min(...timers.values()));
    expect(table.countDueBy(5, 4)).toBe(Math.min(4, dues.filter((dueAt) => dueAt <= 5).length));
    expect(table.timerCount).toBe([...model.values()].reduce((sum, { timers }) => sum + timers.size, 0));
    if (!random.chance(0.05)) continue;
    cutInto(table, stored);
    expect([stored, table.changeCount]).toEqual([model, 0]);
    if (!random.chance(0.2)) continue;
    table = new Table('s');
    for (const [key, { state, timers }] of stored) table.load({ key, state: encodeState(state), timers: [...timers] });
  }
});

test('actors that were put to sleep before a cut are in it, as they last were', () => {
  const [table, stored] = [new Table('s'), new Map()];
  const keys = range(60_000).map(String);
  for (const key of [...keys, ...keys]) {
    const actor = table.find(key) ?? table.create(key);
    table.change(actor, (actor.state ?? 0) + 1);
  }
  expect(table.peek('0')).toBe(2);
  cutInto(table, stored);
  expect([stored.size, new Set([...stored.values()].map(({ state }) => state))]).toEqual([keys.length, new Set([2])]);
});

test('an arena gives back the room of what is deleted or replaced', () => {
  const arena = new Arena('utf8');
  for (const round of range(200))
    for (const id of range(1000)) if (id % 200 >= round) arena.write(id, `${id}`.repeat(round));
  expect(range(1000).every((id) => arena.read(id) === `${id}`.repeat(id % 200))).toBe(true);
  expect(arena.heldBytes).toBeLessThan(1.75 * arena.usedBytes);
});
