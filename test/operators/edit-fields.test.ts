import { expect, it } from 'vitest';
import { renameFields, setFields } from '../../src/operators/edit-fields.js';
import { runStep } from '../records/run-step.js';

it('sets fields in order, in bytes and in plain values', async () => {
  const step = setFields({ '$.tags': { a: 1 }, '$.tags.b': null, '$.to[*].seen': true });
  const { texts } = await runStep(['{"n":1.0,"to":[{},{"seen":0}]}', { n: 2n ** 64n }], step);
  expect(texts).toEqual([
    '{"n":1.0,"to":[{"seen":true},{"seen":true}],"tags":{"a":1,"b":null}}',
    '{"n":18446744073709551616,"tags":{"a":1,"b":null}}',
  ]);
});

it('renames fields in order, and passes a record that has none', async () => {
  const { texts } = await runStep(['{"a":1.0,"b":2}', '{ }'], renameFields({ '$.b': '$.c.d', '$.a': '$.b' }));
  expect(texts).toEqual(['{"b":1.0,"c":{"d":2}}', '{ }']);
});

it('rejects a record rather than overwrite a parent', async () => {
  const { texts, letters } = await runStep(['{"a":"text"}', 'text', '{}'], setFields({ '$.a.b': 1 }));
  expect(texts).toEqual(['{"a":{"b":1}}']);
  expect(letters.map(({ reason }) => reason)).toEqual([
    '$.a.b meets a string where it expects an object.',
    expect.stringContaining('not valid JSON'),
  ]);
});

it.each([
  [() => setFields({}), 'is empty'],
  [() => setFields({ env: 1 }), 'env: is not a path'],
  [() => setFields({ '$.a': Number.NaN }), 'NaN has no JSON form'],
  [() => renameFields({ '$.a': 'b' }), 'the new path is not a path'],
  [() => renameFields({ '$.a[*].b': '$.c[*].b' }), 'the same arrays'],
  [() => renameFields({ '$.a': '$.b', '$.b': '$.a' }), 'would overwrite $.b'],
])('refuses %s', (make, message) => expect(make).toThrow(message));
