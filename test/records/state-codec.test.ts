import { isDeepStrictEqual } from 'node:util';
import { expect, test } from 'vitest';
import { decodeState, encodeState } from '../../src/records/state-codec.js';
import { Tagger } from '../../src/records/tagged.js';
import { range } from '../helpers/pipeline.js';
import { Random } from '../helpers/random.mjs';

const LEAVES = [true, false, null, undefined, 0, -0, 1.5, Number.NaN, 2n ** 70n, '', 'a\t"\n', '\ud800', new Date(5)];
const NAMES = ['a', 'b', '0', '7', '__proto__', 'toJSON', 'constructor'];

function stateFrom(random, depth = 0) {
  const some = () => range(random.between(0, 3)).map(() => stateFrom(random, depth + 1));
  const object = () => Object.fromEntries(some().map((member) => [random.pick(NAMES), member]));
  if (depth > 3 || random.chance(0.3)) return random.pick(LEAVES);
  return random.pick([
    some,
    object,
    () => Object.setPrototypeOf(object(), null),
    () => new Set(some()),
    () => new Map(some().entries()),
    () => Buffer.from([random.between(0, 255)]),
  ])();
}

test.each([1, 2])('a state is written as its tagged JSON, is left alone, and comes back, seed %i', (seed) => {
  const random = new Random(seed);
  for (const _ of range(1000)) {
    const state = stateFrom(random);
    const text = encodeState(state);
    expect(text.split('\t')[0]).toBe(JSON.stringify(new Tagger(true).tag(state, 0)));
    expect(isDeepStrictEqual(decodeState(text), state)).toBe(true);
  }
});

test('a state that is circular, or holds an instance, is refused', () => {
  const [list, object] = [[], {}];
  list.push(list);
  object.self = object;
  for (const state of [list, object]) expect(() => encodeState(state)).toThrow('circular');
  expect(() => encodeState({ at: [new URL('a:b')] })).toThrow('An instance of URL');
});
