import { posix, win32 } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { blobNamer, escapeField, folderOf, folderSchema, rootOf } from '../../../src/sinks/blobs/names.js';

test.each([
  ['SignInLogs', 'SignInLogs'],
  ['10.0.0.1', '10.0.0.1'],
  ['..', '~2E~2E'],
  ['../a', '~2E.~2Fa'],
  ['C:\\a b', 'C~3A~5Ca~20b'],
  ['%2F?#~', '~252F~3F~23~7E'],
  ['é\n', '~C3~A9~0A'],
  ['nul', '~6Eul'],
  ['COM1.txt', '~43OM1.txt'],
  ['console', 'console'],
])('writes the field %j as %s', (field, escaped) => {
  expect(escapeField(field)).toBe(escaped);
});

test('a field is one folder, of its own, however odd or long', () => {
  const odd = fc.constantFrom('.', '..', '/', '\\', '%2e', '~', ' ', '\0', ':', 'aux', 'x'.repeat(300), '😀');
  const field = fc.array(fc.oneof(odd, fc.string({ minLength: 1 })), { minLength: 1 }).map((all) => all.join(''));
  const property = fc.property(fc.array(field, { minLength: 1, maxLength: 20, size: 'max' }), (fields) => {
    const pathOf = (all) => folderOf(all.map(escapeField).join('/'));
    const folder = pathOf(fields);
    expect(folder).toMatch(new RegExp(`^([\\w~.-]{1,200}(?<!\\.)/){${fields.length}}$`));
    expect(folder.length).toBeLessThan(950);
    expect(posix.normalize(folder)).toBe(folder);
    expect(win32.normalize(folder)).toBe(folder.replaceAll('/', '\\'));
    expect(pathOf(fields.with(0, `${fields[0]}x`))).not.toBe(folder);
  });
  fc.assert(property, { seed: 15 });
});

test.each(['../{hub}', 'a/./b', 'logs\\{hub}', 'a/'.repeat(21), '{hub}/data.json.gz', '{hour}', ''])(
  'refuses the path %j',
  (path) => expect(folderSchema.safeParse(path).success).toBe(false),
);

test.each([
  ['/logs//azure/', 'logs/azure/'],
  ['logs/y={yyyy}/{$["a/b"]}', 'logs/'],
  ['{hub}/x', ''],
  ['/', ''],
])('all that %s names lies in %j', (path, root) => {
  expect(rootOf(folderSchema.parse(path))).toBe(root);
});

test('names sort in the order of their making, within a millisecond too', () => {
  const names = Array.from({ length: 200 }, blobNamer({ compression: 'gzip' }));
  expect(names[0]).toMatch(/^\d{8}T\d{9}Z-[\da-f]{16}\.ndjson\.gz$/);
  expect(names.toSorted()).toEqual(names);
});
