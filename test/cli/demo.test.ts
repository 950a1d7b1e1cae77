import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { audit, auditRefusals } from '../../src/cli/demo/audit.js';
import { ACTOR_LISTING } from '../../src/cli/demo/refusals.js';
import { LISTING } from '../../src/cli/demo/relay.js';
import { rxhub, temporaryFolder } from '../helpers/process.js';

function fileWith(name, text) {
  const cwd = temporaryFolder();
  writeFileSync(join(cwd, name), text);
  return { cwd };
}

it('relays the sample, checks it, and draws a batch with its retry', async () => {
  const { code, stdout, stderr } = await rxhub(['demo', '--trace']);
  expect(code).toBe(0);
  expect(stdout).toContain('✓ 10,000 records made = 8,999 delivered + 1,000 filtered out + 1 rejected');
  expect(stdout).toContain('repaired 1 and set 1 aside');
  expect(stdout).toContain("✓ Each key's records are in order");
  expect(stdout.match(/Alert for .*, now at 1\d\d\n/g)).toHaveLength(3);
  expect(stdout).toMatch(/✓ The actors counted each of \d{3} refusals once/);
  expect(stdout).toMatch(/process insights-logs.*├ split.*├ window.*server-busy.*attempt 2.*└ checkpoint/s);
  expect(stdout.split('\n').filter((line) => line.length > 80)).toEqual([]);
  const types = stderr
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).type);
  expect(types).toEqual(expect.arrayContaining(['reading', 'retrying', 'draining']));
});

it("relays a user's file, names the line of a bad record, and lets none of it drive the terminal", async () => {
  const lines = ['{"records":[{"a":1},{"a":2,"level":"Verbose"}]}', '{"records":[{"a":3},{oops}]}', 'plain \u001b[2J'];
  const { code, stdout } = await rxhub(['demo', 'logs.json'], fileWith('logs.json', lines.join('\n')));
  expect(code).toBe(0);
  expect(stdout).toMatch(/5 records made = \d delivered \+ 1 filtered out/);
  expect(stdout).toContain('logs.json, line 2: ');
  expect(stdout).not.toContain('\u001b');
});

it.each([
  ['missing.json', '', 'Cannot read missing.json'],
  ['logs.json', '\n', 'nothing to relay'],
  ['logs.json', '1\n'.repeat(100_001), 'at most 32 MB'],
])('refuses a file that is missing, empty or too large (%#)', async (name, text, advice) => {
  const outcome = await rxhub(['demo', name], fileWith('logs.json', text));
  expect(outcome).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(advice) });
});

describe('the audit', () => {
  const feed = { events: [{}], expected: new Map([['k', ['a', 'b']]]) };
  const counts = { events: 1, made: 3, delivered: 2, dropped: 1, rejected: 0 };
  const [a, b] = ['a', 'b'].map((body) => ({ partitionId: '0', key: 'k', body }));
  const failures = (...args) => audit(feed, ...args).flatMap(({ holds }, index) => (holds ? [] : [index]));

  it.each([
    ['nothing in a sound run', counts, [a, b], []],
    ['an event not read', { ...counts, events: 0 }, [a, b], [0]],
    ['a record unaccounted for', { ...counts, made: 4 }, [a, b], [1]],
    ['a loss', counts, [a], [2, 4]],
    ['a key on two partitions', counts, [a, { ...b, partitionId: '1' }], [3]],
    ['a change of order', counts, [b, a], [4]],
  ])('finds %s', (_, given, arrivals, expected) => expect(failures(given, arrivals)).toEqual(expected));

  it.each([0, 1, 2])('finds whether %i is the count of one refusal', (count) => {
    const arrivals = [a, { ...b, body: '{"httpStatusCode":403}' }];
    expect(auditRefusals({ counts: new Map([['k', count]]) }, arrivals).holds).toBe(count === 1);
  });
});

it.each([
  ['relay', LISTING],
  ['refusals', ACTOR_LISTING],
])('the listing that it shows is the code that it runs: %s', (name, listing) => {
  const file = readFileSync(new URL(`../../src/cli/demo/${name}.ts`, import.meta.url), 'utf8');
  const code = file.split('source.pipe(')[1].replace(': RecordContext<string>', '');
  for (const step of listing.split('\n').slice(1, -2)) expect(code).toContain(step.trim());
});
