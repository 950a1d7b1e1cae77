import { mkdirSync, readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { project } from '../config/support.js';
import { rxhubInProcess as rxhub } from './in-process.js';
import { startHub } from './run-support.js';

const stdout = { out: { type: 'stdout' } };
const values = (settings = {}) => ({ a: { type: 'values', values: [1], ...settings } });
const run = (path, ...flags) => rxhub(['run', path, '--until-caught-up', ...flags]);

describe('a state folder', () => {
  it('is tried by check, which leaves nothing behind', async () => {
    const { folder, path } = project({ stateFolder: 'a/b', sources: values(), sinks: stdout });
    const { code, stdout: lines } = await rxhub(['check', path]);
    expect([code, lines]).toEqual([0, expect.stringContaining(`state folder: ${join(folder, 'a/b')} can be written`)]);
    expect(readdirSync(folder)).toEqual(['pipeline.yaml']);
  });

  it.each([
    ['a file above it', '.rxhub'],
    ['a file in its place', '.rxhub/pipeline'],
    ['a folder in the place of the dead letters', '.rxhub/pipeline/a.dead-letters.ndjson/a'],
    ['a file in the place of a queue', '.rxhub/pipeline/out.queue'],
  ])('with %s fails check and run, which name stateFolder', async (_name, obstacle) => {
    const sinks = { out: { type: 'stdout', storeAndForward: {} } };
    const { path } = project({ sources: values(), sinks }, { [obstacle]: '' });
    const naming = expect.stringContaining('set stateFolder');
    expect(await rxhub(['check', path])).toMatchObject({ code: 1, stdout: naming });
    expect(await run(path)).toMatchObject({ code: 1, stdout: '', stderr: naming });
    expect((await run(path, '--dry-run')).code).toBe(0);
  });

  it('is not tried where nothing is kept in it', async () => {
    const { path } = project({ sources: values({ deadLetter: { type: 'none' } }), sinks: stdout }, { '.rxhub': '' });
    expect(await rxhub(['check', path])).toMatchObject({ code: 0, stdout: expect.not.stringContaining('state') });
    expect(await run(path)).toMatchObject({ code: 0, stdout: '1\n' });
  });
});

describe('what was stored under another name', () => {
  async function withQueuedRecord(settings = {}) {
    const { hub, at } = await startHub();
    const sink = { type: 'eventHubs', ...at('processed'), storeAndForward: { flushTimeout: '0s' } };
    const configOf = (name) => ({ ...settings, sources: values(), sinks: { [name]: sink } });
    const files = project(configOf('out'));
    const restore = hub.faults.throttle();
    await run(files.path);
    restore();
    return { ...files, hub, configOf };
  }

  it("stops a start, if it is a renamed sink's queued records", async () => {
    const { path, write, configOf, hub } = await withQueuedRecord();
    write('pipeline.yaml', configOf('renamed'));
    const problem = expect.stringContaining('out.queue holds records that no sink would send');
    expect(await run(path)).toMatchObject({ code: 1, stderr: problem });
    expect(await rxhub(['check', path])).toMatchObject({ code: 1, stdout: problem });
    expect(hub.count('processed')).toBe(0);
  });

  it('is a warning in a folder that other configs may share', async () => {
    const { path, write, configOf } = await withQueuedRecord({ stateFolder: 'state' });
    write('pipeline.yaml', configOf('other'));
    expect(await run(path)).toMatchObject({ code: 0, stderr: expect.stringContaining('no sink would send') });
  });

  it("stops a start, if it is a renamed config's queued records", async () => {
    const { folder, path } = await withQueuedRecord();
    renameSync(path, join(folder, 'renamed.yaml'));
    const problem = expect.stringContaining('holds queued records of this pipeline');
    expect(await run(join(folder, 'renamed.yaml'))).toMatchObject({ code: 1, stderr: problem });
  });

  it('is not skipped by a renamed config that starts at the latest', async () => {
    const { source, publish } = await startHub(1);
    const config = { sources: { logs: { ...source, startPosition: 'latest' } }, sinks: stdout };
    const { folder, path, write } = project(config);
    const renamed = join(folder, 'renamed.yaml');
    await run(path);
    publish(1);
    renameSync(path, renamed);
    const cure = `rename it to ${join(folder, '.rxhub/renamed')}`;
    expect(await run(renamed)).toMatchObject({ code: 1, stderr: expect.stringContaining(cure) });

    write('another.yaml', { ...config, sources: { logs: { ...config.sources.logs, eventHub: 'processed' } } });
    expect((await run(join(folder, 'another.yaml'))).code).toBe(0);

    renameSync(join(folder, '.rxhub/pipeline'), join(folder, '.rxhub/renamed'));
    expect(await run(renamed)).toMatchObject({ code: 0, stdout: '1\n' });
  });

  it('is no obstacle once it is empty', async () => {
    const { folder, path } = project({ sources: values(), sinks: stdout });
    mkdirSync(join(folder, '.rxhub/pipeline/old.queue'), { recursive: true });
    expect(await run(path)).toMatchObject({ code: 0, stdout: '1\n' });
  });
});
