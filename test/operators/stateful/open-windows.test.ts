import { expect, test } from 'vitest';
import { OpenWindows, Window } from '../../../src/operators/stateful/open-windows.js';
import { range } from '../../helpers/pipeline.js';
import { Random } from '../../helpers/random.mjs';

test.each([1, 2, 3])('open windows agree with a sorted list, seed %i', (seed) => {
  const random = new Random(seed);
  let windows = new OpenWindows();
  let model = [];
  for (const value of range(3000)) {
    const start = random.between(-40, 40);
    const time = random.between(-45, 45);
    expect(windows.lastBy(time)?.value).toBe(model.findLast((window) => window[0] <= time)?.[2]);
    const open = windows.at(start);
    expect(open?.value).toBe(model.find((window) => window[0] === start)?.[2]);
    if (open) {
      expect(open.later === undefined).toBe(model.at(-1)[0] === start);
      windows.lastBy(time);
      windows.remove(open);
      model = model.filter((window) => window[0] !== start);
    } else {
      windows.add(new Window(start, start + 1, value));
      model = [...model, [start, start + 1, value]].sort((a, b) => a[0] - b[0]);
    }
    expect([windows.stored, windows.isEmpty]).toEqual([model, model.length === 0]);
    if (random.chance(0.01)) windows = OpenWindows.from(model);
  }
});

test('a stored window of no length was emitted already', () => {
  const open = [10, 20, 'open'];
  expect(OpenWindows.from([[0, 0, null], open]).stored).toEqual([open]);
});

const COUNT = 20_000;

test.each([
  ['in order', (n) => n],
  ['in reverse', (n) => -n],
  ['from both ends', (n) => (n % 2 ? n : 2 * COUNT - n)],
  ['scattered', (n) => (n * 7919) % COUNT],
])('windows that arrive %s cost a logarithm each', (_order, startOf) => {
  const windows = new OpenWindows();
  let looks = 0;
  const lookAt = (start) => {
    looks++;
    return start;
  };
  for (const start of range(COUNT).map(startOf)) {
    windows.add(Object.defineProperty(new Window(start, start + 1, 0), 'start', { get: () => lookAt(start) }));
  }
  for (const [start] of windows.stored) windows.remove(windows.at(start));
  expect(windows.isEmpty).toBe(true);
  expect(looks).toBeLessThan(8 * COUNT * Math.log2(COUNT));
});
