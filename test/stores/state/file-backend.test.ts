import { readdir, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { fileCheckpoints } from '../../../src/stores/file.js';
import { fileBackend } from '../../../src/stores/state/file-backend.js';
import { Journal } from '../../../src/stores/state/journal.js';
import { temporaryFolder } from '../../helpers/process.js';
import { GROUP } from '../store-suite.js';
import { actor, headerAt, patientClock, stateSuite, stored, take } from './state-suite.js';

const freshPath = () => join(temporaryFolder(), 'checkpoints.json');
const journalAt = (path: string, group = GROUP) => new Journal(fileBackend(path, group), patientClock);

stateSuite(() => fileCheckpoints({ path: freshPath() }));

test.skipIf(process.platform === 'win32')('only its owner may use what is stored', async () => {
  const path = freshPath();
  const fence = await take(journalAt(path));
  await fence.commit(headerAt(1), [actor('a', '1')]);
  await fence.close();
  for (const name of await readdir(dirname(path), { recursive: true })) {
    const stats = await stat(join(dirname(path), name));
    expect(stats.mode & 0o777, name).toBe(stats.isFile() ? 0o600 : 0o700);
  }
});

test('no name leads out of the folder, or is too long for it', async () => {
  const path = freshPath();
  const journal = journalAt(path, { ...GROUP, eventHubName: '../..', consumerGroup: 'g'.repeat(256) });
  const fence = await take(journal, '../..');
  await fence.commit(headerAt(1), []);
  expect(relative(`${path}.state`, fence.place)).toMatch(/^-g+-\w+.%2E%2E%2F%2E%2E.head$/);
  expect(await journal.units()).toEqual(['../..']);
});

test('format 1 opens', async () => {
  const path = fileURLToPath(new URL('../../fixtures/formats/state-v1/checkpoints.json', import.meta.url));
  expect(await stored(journalAt(path))).toEqual({
    header: headerAt(2, ['once', 'sum']),
    actors: [
      actor('m-1', '0', [], 'once'),
      actor('north', '3'),
      actor('süd\n\ud800', '{"watts":2}', [['quiet', 1_800_000_120_000]]),
    ],
  });
});

test('reading makes no file', async () => {
  const path = freshPath();
  await stored(journalAt(path));
  expect([await journalAt(path).units(), await readdir(dirname(path))]).toEqual([[], []]);
});

test('parts with no head are damage, not a fresh start', async () => {
  const journal = journalAt(freshPath());
  const fence = await take(journal);
  await fence.commit(headerAt(1), [actor('a', '1')]);
  await fence.close();
  await rm(fence.place);
  const message = expect.stringContaining(`${fence.place} is missing`);
  await expect(take(journal)).rejects.toMatchObject({ code: 'state-damaged', message });
});

test('a path that cannot be used is named', async () => {
  const path = freshPath();
  await writeFile(`${path}.state`, '');
  const message = expect.stringContaining(`${path}.state`);
  await expect(take(journalAt(path))).rejects.toMatchObject({ code: 'state-file-failed', kind: 'access', message });
});
