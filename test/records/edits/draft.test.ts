import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Draft, MAX_PLACES, spliceable } from '../../../src/records/edits/draft.js';
import { scan } from '../../../src/records/outline.js';
import { compileEditPath } from '../../../src/records/path.js';
import { edited, Payload } from '../../../src/records/payload.js';

const payload = (text) => new Payload(Buffer.from(text));

// The model: a parsed value that keeps repeated names and each token's spelling. A scalar is its JSON text, an array
// is an array, and an object is `{ members: [[spelled name, value], …] }`.
const NAMES = ['"a"', '"A"', '"\\u0061"', '"b"', '"\\u0042"', '"é"', '"__proto__"'];
const SCALARS = ['null', 'true', '1.0', '-0', '1E-07', '9007199254740993', '"\\u00e9\\/"', '"],\\"}: 窯"', '""'];
const { value: anyValue, object: anyObject } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 3 }, fc.constantFrom(...SCALARS), tie('array'), tie('object'), tie('object')),
  array: fc.array(tie('value'), { maxLength: 3 }),
  object: fc.record({ members: fc.array(fc.tuple(fc.constantFrom(...NAMES), tie('value')), { maxLength: 5 }) }),
}));
const ONE = ['.a', '.a', '.A', '.b', '.b', '["a"]', '["B"]', '.é', '.__proto__', '[0]', '[1]'];
const stepsOf = (steps, minLength = 1) => fc.array(fc.constantFrom(...steps), { minLength, maxLength: 3 });
const anyPath = fc
  .tuple(fc.constantFrom('.a', '.b'), stepsOf([...ONE, '[*]', '[*]', '[*]'], 0))
  .map((path) => path.flat());
const pathText = (steps) => `$${steps.join('')}`;

function spell(value, gap = '') {
  if (typeof value === 'string') return gap + value + gap;
  if (Array.isArray(value)) return `[${value.map((element) => spell(element, gap))}${gap}]`;
  return `{${value.members.map(([name, member]) => `${gap}${name}${gap}:${spell(member, gap)}`)}${gap}}`;
}

const nameOf = (step) => /^\.(.+)|^\["(.+)"\]/.exec(step)?.slice(1).join('');
const entriesOf = (value) => value.members ?? (Array.isArray(value) ? value.map((each, index) => [index, each]) : []);
const rebuilt = (like, entries) => (like.members ? { members: entries } : entries.map(([, element]) => element));
const suits = (value, step) => (nameOf(step) ? value.members !== undefined : Array.isArray(value));

function fits(step, key) {
  if (typeof key === 'number') return step === '[*]' || step === `[${key}]`;
  const name = JSON.parse(key);
  return step.startsWith('.') ? name.toLowerCase() === nameOf(step).toLowerCase() : name === nameOf(step);
}

function placeOf(value, step) {
  const entries = entriesOf(value);
  const exact = entries.findLastIndex(([key]) => typeof key === 'string' && JSON.parse(key) === nameOf(step));
  return exact >= 0 ? exact : entries.findLastIndex(([key]) => fits(step, key));
}

class Refused extends Error {}

/** Changes what `get` finds, in each element for `[*]`. */
function within(value, [step, ...rest], change) {
  if (step === undefined) return change(value);
  if (step === '[*]' && value !== 'null' && !Array.isArray(value)) throw new Refused();
  const isTaken = ([key], index) => (step === '[*]' ? typeof key === 'number' : index === placeOf(value, step));
  const entries = entriesOf(value).map((entry, index) =>
    isTaken(entry, index) ? [entry[0], within(entry[1], rest, change)] : entry,
  );
  return typeof value === 'string' ? value : rebuilt(value, entries);
}

function put(value, [step, ...rest], given) {
  if (step === undefined) return given;
  const parent = value !== 'null' ? value : nameOf(step) ? { members: [] } : [];
  const entries = entriesOf(parent);
  if (!suits(parent, step) || (!nameOf(step) && Number(step[1]) > entries.length)) throw new Refused();
  const place = placeOf(parent, step);
  if (place < 0) return rebuilt(parent, [...entries, [JSON.stringify(nameOf(step)), put('null', rest, given)]]);
  return rebuilt(parent, entries.with(place, [entries[place][0], put(entries[place][1], rest, given)]));
}

function set(value, steps, given) {
  const cut = steps.lastIndexOf('[*]') + 1;
  return within(value, steps.slice(0, cut), (scope) => put(scope, steps.slice(cut), given));
}

function move(scope, from, to) {
  let taken: unknown;
  const rest = within(scope, from.slice(0, -1), (parent) => {
    const place = placeOf(parent, from.at(-1));
    taken = entriesOf(parent)[place]?.[1];
    return taken === undefined ? parent : rebuilt(parent, entriesOf(parent).toSpliced(place, 1));
  });
  return taken === undefined ? scope : put(rest, to, taken);
}

const mentions = (value, name) =>
  entriesOf(value).some(([key, child]) => fits(`.${name}`, key) || mentions(child, name));

/** What is left of a value, or undefined, when the matches of the paths are removed or else are all that is kept. */
function sift(value, paths, keepsMatches, isRoot = true) {
  if (paths.some((steps) => steps.length === 0)) return keepsMatches ? value : undefined;
  for (const steps of paths.filter(([step]) => !suits(value, step) && value !== 'null')) {
    const field = steps.map(nameOf).findLast(Boolean);
    if (!field || mentions(value, field)) throw new Refused();
  }
  const entries = entriesOf(value).flatMap(([key, child]) => {
    const onward = paths.filter(([step]) => fits(step, key)).map((steps) => steps.slice(1));
    const left = sift(child, onward, keepsMatches, false);
    return left === undefined ? [] : [[key, left]];
  });
  if (keepsMatches && entries.length === 0 && !isRoot) return undefined;
  return typeof value === 'string' ? value : rebuilt(value, entries);
}

function sifted(record, method, paths) {
  const draft = Draft.of(record);
  draft[method](paths.map((steps) => compileEditPath(pathText(steps))));
  return edited(record, draft);
}

const somePaths = fc.array(anyPath, { minLength: 1, maxLength: 3 });
const EDITS = {
  set: fc.tuple(anyPath, anyValue).map(([steps, given]) => ({
    ofBytes: (record) => record.set(pathText(steps), payload(spell(given, ' '))),
    ofModel: (value) => set(value, steps, given),
  })),
  remove: anyPath.map((steps) => ({
    ofBytes: (record) => record.remove(pathText(steps)),
    ofModel: (value) => sift(value, [steps], false),
  })),
  'remove of several': somePaths.map((paths) => ({
    ofBytes: (record) => sifted(record, 'remove', paths),
    ofModel: (value) => sift(value, paths, false),
  })),
  select: somePaths.map((paths) => ({
    ofBytes: (record) => sifted(record, 'select', paths),
    ofModel: (value) => sift(value, paths, true),
  })),
};

function outcome(edit, refusal) {
  try {
    return edit();
  } catch (error) {
    if (!refusal(error)) throw error;
    return undefined;
  }
}

/** Counts the runs that changed something, so that a generator which never does cannot pass. */
function holdsFor(edits, tidy = (text) => text) {
  let changes = 0;
  const property = fc.property(anyObject, fc.constantFrom('', ' \n'), edits, (start, gap, chain) => {
    let [model, record] = [start, payload(spell(start, gap))];
    for (const { ofBytes, ofModel } of chain) {
      const expected = outcome(
        () => ofModel(model),
        (error) => error instanceof Refused,
      );
      const actual = outcome(
        () => ofBytes(record),
        ({ code }) => code === 'uneditable',
      );
      expect(actual === undefined).toBe(expected === undefined);
      if (!actual) return;
      if (actual === record) expect(spell(expected)).toBe(spell(model));
      else {
        expect(tidy(actual.text())).toEqual(tidy(spell(expected)));
        const { offsets, count } = scan(payload(actual.text()));
        expect([...actual.offsets]).toEqual(offsets.slice(0, count));
        changes++;
      }
      [model, record] = [expected, actual];
    }
  });
  fc.assert(property, { seed: 15, numRuns: 2000 });
  expect(changes).toBeGreaterThan(150);
}

describe('an edit equals the same edit of a parsed value, and keeps every other token', () => {
  it.each(Object.keys(EDITS))('%s', (name) => holdsFor(fc.tuple(EDITS[name])));

  it('a chain', () => holdsFor(fc.array(fc.oneof(...Object.values(EDITS)), { minLength: 2, maxLength: 4 })));

  it('rename', () => {
    const names = ONE.filter(nameOf);
    const scopes = fc.constantFrom([], [], ['.a', '[*]']);
    const renames = fc.tuple(scopes, stepsOf(ONE), stepsOf(names)).map(([scope, from, to]) => ({
      ofBytes: (record) => record.rename(pathText([...scope, ...from]), pathText([...scope, ...to])),
      ofModel: (value) => within(value, scope, (each) => move(each, from, to)),
    }));
    // The model puts a new member last, and a rename leaves it where it was.
    holdsFor(fc.tuple(renames), (text) => [JSON.parse(text), [...text].sort()]);
  });
});

it('edits a damaged record only if it is still JSON, whatever lies beside it in the buffer', () => {
  const damage = fc.tuple(fc.nat(), fc.nat(2), fc.constantFrom('', ...',:"{}[] 1x'));
  const property = fc.property(anyObject, damage, (object, [place, cut, added]) => {
    const whole = spell(object);
    const at = place % (whole.length + 1);
    const text = whole.slice(0, at) + added + whole.slice(at + cut);
    const record = new Payload(Buffer.from(`${text},"a":1}`), 0, Buffer.byteLength(text));
    const expected = outcome(() => ({ ...JSON.parse(text), z: 1 }), Boolean);
    const actual = outcome(
      () => record.set('$.z', 1).text(),
      ({ code }) => code === 'uneditable',
    );
    expect(actual && JSON.parse(actual)).toEqual(text.trim().startsWith('{') ? expected : undefined);
  });
  fc.assert(property, { seed: 15, numRuns: 2000 });
  expect(() => new Payload(Buffer.from('{"a":"\xff"}', 'latin1')).remove('$.a')).toThrow('not UTF-8');
});

it('renames in place, and only the member that get finds', () => {
  const record = payload('{"Level":1,"level":2,"level":3,"z":0}');
  expect(record.rename('$.level', '$.log.level').text()).toBe('{"Level":1,"level":2,"log":{"level":3},"z":0}');
  expect(payload('{"Level":1,"z":0}').rename('$.level', '$.level').text()).toBe('{"level":1,"z":0}');
});

it('writes a value as stringify does, and leaves the record that it came from alone', () => {
  const record = payload('\uFEFF{"a":0}\0');
  const values = [2n ** 64n, new Date(0), 'say "hi"', payload('not JSON'), { inner: payload('1.0') }];
  expect(values.map((value) => record.set('$.a', value).text())).toEqual([
    '{"a":18446744073709551616}',
    '{"a":"1970-01-01T00:00:00.000Z"}',
    '{"a":"say \\"hi\\""}',
    '{"a":"not JSON"}',
    '{"a":{"inner":1.0}}',
  ]);
  expect(record.get('$.a')).toBe(0);
  expect(() => record.set('$.a', undefined)).toThrow('no JSON form');
});

it.each([
  [(record) => record.get('$.a[*]'), 'has [*], but one value is needed'],
  [(record) => record.remove('$'), 'is the whole record'],
  [(record) => record.set('a', 1), 'is not a path'],
  [(record) => record.set(`$${'.a'.repeat(101)}`, 1), 'limit of 100'],
  [(record) => record.rename('$.a[*].b', '$.b'), 'the same arrays'],
  [(record) => record.set('$.a.b', 1), '$.a.b meets an array where it expects an object'],
  [(record) => record.set('$.a[2]', 1), 'past the end'],
])('refuses %s', (edit, message) => {
  expect(() => edit(payload('{"a":[1]}'))).toThrow(message);
});

it('edits beside and inside what would overflow a stack, and names its limit on places', () => {
  const deep = '['.repeat(1e5) + ']'.repeat(1e5);
  const wide = '"n":0,'.repeat(1.1e6);
  const record = payload(`{${wide}"p":{"deep":${deep},"x":1}}`).remove('$.p.x').remove('$.p.deep.x').set('$.q', 1);
  expect(record.text() === `{${wide}"p":{"deep":${deep}},"q":1}`).toBe(true);
  expect(record.get('$.q')).toBe(1);
  expect(() => record.remove('$.n')).toThrow(`limit of ${MAX_PLACES}`);
});

it('splices a text as JSON.stringify writes it', () => {
  const texts = Array.from({ length: 300 }, (_, code) => `a${String.fromCharCode(code)}`).concat('', 'x'.repeat(65));
  expect(texts.map((text) => spliceable(text).bytes.toString())).toEqual(texts.map((text) => JSON.stringify(text)));
});
