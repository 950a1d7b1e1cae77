import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

const CODE = /(?:RxhubError\(\s*|\bcode: )'([a-z][a-z-]*)'/g;
/** zod's word for an issue of our own. */
const NOT_OURS = 'custom';

test("the troubleshooting page lists every code of the library's errors", () => {
  const codes = [
    'azure',
    'engine',
    'operators',
    'protocols',
    'records',
    'sinks',
    'sources',
    'stores',
    'support',
    'testing',
  ].flatMap((folder) =>
    readdirSync(new URL(`../../src/${folder}`, import.meta.url), { recursive: true })
      .filter((name) => name.endsWith('.ts'))
      .flatMap((name) => [...read(`src/${folder}/${name}`).matchAll(CODE)].map(([, code]) => code)),
  );
  const page = read('docs/troubleshooting.md');
  expect(codes).toContain('drain-timeout');
  expect(codes.filter((code) => code !== NOT_OURS && !page.includes(`\`${code}\``))).toEqual([]);
});
