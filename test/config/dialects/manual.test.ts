import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { load, setEnv, UNDIALLED } from './support.js';

const page = readFileSync(new URL('../../../docs/migrating.md', import.meta.url), 'utf8');

test("the manual's configs load, with no warning", async () => {
  setEnv({ ...UNDIALLED, AUDIT_HUB: UNDIALLED.HUB });
  const examples = [...page.matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) => text);
  expect(examples).toHaveLength(3);
  for (const text of examples) expect((await load(text)).warnings).toEqual([]);
});
