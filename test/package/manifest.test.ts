import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from './install.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const filesIn = (folder, ending) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((name) => name.endsWith(ending))
    .map((name) => `${folder}/${name}`);

test('the lock file names no registry, so npm ci works through any mirror', () => {
  const { packages } = JSON.parse(read('package-lock.json'));
  expect(Object.keys(packages).filter((name) => packages[name].resolved)).toEqual([]);
});

test('the source uses every dependency that a user must install', () => {
  const source = filesIn('src', '.ts').map(read).join('');
  const names = Object.keys(JSON.parse(read('package.json')).dependencies);
  expect(names.filter((name) => !new RegExp(`'${name}['/]`).test(source))).toEqual([]);
});

test('the README lists every page of the manual', () => {
  expect(filesIn('docs', '.md').filter((page) => !read('README.md').includes(`](${page})`))).toEqual([]);
});

test('every link in the manual leads to a file', () => {
  const broken = ['README.md', ...filesIn('docs', '.md')].flatMap((page) =>
    [...read(page).matchAll(/\]\(([\w./-]+)(?:#[\w-]+)?\)/g)]
      .filter(([, target]) => !existsSync(join(ROOT, dirname(page), target)))
      .map(([, target]) => `${page}: ${target}`),
  );
  expect(broken).toEqual([]);
});
