import { mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { fileCheckpoints } from '../../src/stores/file.js';
import { temporaryFolder } from '../helpers/process.js';
import { byPartition, checkpoint, commitAt, groupIn, localStoreSuite, NAMES, own, storeSuite } from './store-suite.js';

const VERSION_1 = readFileSync(new URL('../fixtures/formats/checkpoints-v1.json', import.meta.url), 'utf8');
const IN_VERSION_1 = [checkpoint('0', 41, '8192'), checkpoint('1', -1, '2:-1:-1')];

function file(content = undefined) {
  const path = join(temporaryFolder(), 'checkpoints.json');
  if (content !== undefined) writeFileSync(path, content);
  return path;
}

storeSuite(() => fileCheckpoints({ path: file() }));
localStoreSuite(() => fileCheckpoints({ path: file() }));

test('version 1 may say when the hub was made', async () => {
  const content = readFileSync(new URL('../fixtures/formats/checkpoints-v1-hub-created.json', import.meta.url), 'utf8');
  const position = { sequenceNumber: 41, offset: '8192' };
  const loaded = await groupIn(fileCheckpoints({ path: file(content) })).load('0');
  expect(loaded).toEqual({ ...position, hubCreatedBy: 1_700_000_000_123 });
  const path = file();
  await (await own(fileCheckpoints({ path }))).fence.commit({ position, hubCreatedAt: 1_700_000_000_123 });
  expect(JSON.parse(readFileSync(path, 'utf8'))).toMatchObject(JSON.parse(content));
});

test('a reader that has yet to commit cannot undo another process’s progress', async () => {
  const path = file();
  const [paused, next] = [await own(fileCheckpoints({ path })), await own(fileCheckpoints({ path }))];
  await next.fence.commit(commitAt(9));
  await expect(paused.fence.commit(commitAt(2))).rejects.toMatchObject({ code: 'checkpoint-file-conflict' });
});

test.each([
  ['as written', VERSION_1],
  ['as a Windows editor saves it', `\uFEFF${VERSION_1.replaceAll('\n', '\r\n')}`],
])('reads version 1 %s', async (_, content) => {
  expect(await fileCheckpoints({ path: file(content) }).listCheckpoints(...NAMES)).toEqual(IN_VERSION_1);
});

test('writes version 1, makes its folders, and leaves nothing else', async () => {
  const path = join(temporaryFolder(), 'state', 'new', 'checkpoints.json');
  const store = fileCheckpoints({ path });
  for (const entry of IN_VERSION_1) await store.updateCheckpoint(entry);
  expect(readFileSync(path, 'utf8')).toBe(VERSION_1);
  expect(readdirSync(dirname(path))).toEqual(['checkpoints.json']);
});

test('the file and its new folders are private, and so is an older file once it is written', async () => {
  const [made, older] = [join(temporaryFolder(), 'state', 'checkpoints.json'), file(VERSION_1)];
  for (const path of [made, older]) await fileCheckpoints({ path }).updateCheckpoint(checkpoint('0', 42));
  expect([dirname(made), made, older].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600, 0o600]);
});

test.each([
  ['', 'checkpoint-damaged', 'it is empty'],
  ['password=hunter2', 'checkpoint-damaged', 'not valid JSON'],
  [VERSION_1.replace('41', '"hunter2"'), 'checkpoint-damaged', 'checkpoints.0.sequenceNumber'],
  ['{"version":2}', 'checkpoint-file-too-new', 'Upgrade rxhub'],
])('refuses an unusable file, and neither quotes nor overwrites it (%#)', async (content, code, words) => {
  const path = file(content);
  const store = fileCheckpoints({ path });
  for (const call of [() => store.listCheckpoints(...NAMES), () => store.updateCheckpoint(checkpoint('0', 1))]) {
    const error = await call().catch((error) => error);
    expect(error).toMatchObject({ code, kind: 'fatal', message: expect.stringContaining(words) });
    expect(error.message).not.toContain('hunter2');
  }
  expect(readFileSync(path, 'utf8')).toBe(content);
});

test('names a path that cannot be a file', async () => {
  const failure = { code: 'checkpoint-file-failed', kind: 'access', setting: 'path' };
  await expect(fileCheckpoints({ path: temporaryFolder() }).listCheckpoints(...NAMES)).rejects.toMatchObject(failure);
  const below = fileCheckpoints({ path: join(file('text'), 'below.json') });
  await expect(below.updateCheckpoint(checkpoint('0', 1))).rejects.toMatchObject(failure);
});

test('refuses a mistyped option', () => {
  expect(() => fileCheckpoints({ paht: 'x' })).toThrow('did you mean path?');
});

test('writers of different partitions lose none of each other’s updates', async () => {
  const path = file();
  const ids = ['0', '1', '2', '3'];
  const write = async (id) => {
    // By a name of its own, it races for the file as another process would.
    const link = join(temporaryFolder(), 'link');
    symlinkSync(dirname(path), link);
    const store = fileCheckpoints({ path: join(link, 'checkpoints.json') });
    for (let sequenceNumber = 1; sequenceNumber <= 5; sequenceNumber++) {
      await store.updateCheckpoint(checkpoint(id, sequenceNumber));
    }
  };
  await Promise.all(ids.map(write));
  const stored = await fileCheckpoints({ path }).listCheckpoints(...NAMES);
  expect(byPartition(stored)).toEqual(ids.map((id) => checkpoint(id, 5)));
});

test('the writers of one process take turns, so that none is kept out', async () => {
  const path = file();
  const hubs = Array.from({ length: 20 }, (_, n) => `hub-${n}`);
  const write = (eventHubName) => fileCheckpoints({ path }).updateCheckpoint({ ...checkpoint('0', 1), eventHubName });
  await Promise.all(hubs.map(write));
  expect(JSON.parse(readFileSync(path, 'utf8')).checkpoints.map(({ eventHubName }) => eventHubName)).toEqual(hubs);
});

test('says so when a second reader moves the same partition', async () => {
  const path = file();
  const [first, second] = [fileCheckpoints({ path }), fileCheckpoints({ path })];
  await first.updateCheckpoint(checkpoint('0', 1));
  await second.updateCheckpoint(checkpoint('0', 9));
  await expect(first.updateCheckpoint(checkpoint('0', 2))).rejects.toMatchObject({ code: 'checkpoint-file-conflict' });
  expect(await first.listCheckpoints(...NAMES)).toEqual([checkpoint('0', 9)]);
});

test('clears away the draft of a writer that crashed', async () => {
  const path = file(VERSION_1);
  mkdirSync(`${path}.lock`);
  writeFileSync(join(`${path}.lock`, 'draft'), '{"vers');
  const store = fileCheckpoints({ path });
  await store.updateCheckpoint(checkpoint('0', 42));
  expect(await store.listCheckpoints(...NAMES)).toEqual([checkpoint('0', 42), IN_VERSION_1[1]]);
  expect(readdirSync(dirname(path))).toEqual(['checkpoints.json']);
});
