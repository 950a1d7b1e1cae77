import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { bytesForTerminal, forTerminal } from '../../src/records/encodings/terminal.js';
import { startNode, temporaryFolder } from '../helpers/process.js';
import { until } from '../helpers/until.js';

const INDEX = JSON.stringify(new URL('../../dist/index.js', import.meta.url));
const start = (script) =>
  startNode(['--input-type=module', '-e', `import { fromValues, sendBatches, toStdout } from ${INDEX}; ${script}`]);

/** Runs a shell command in which `run` is Node with the script. `print` sends values to a sink. */
function inShell(command, script) {
  const cwd = temporaryFolder();
  const env = {
    ...process.env,
    NODE: process.execPath,
    SCRIPT: `
      import { lastValueFrom } from ${JSON.stringify(new URL('../../node_modules/rxjs/dist/cjs/index.js', import.meta.url))};
      import { fromValues, sendBatches, toFile, toStdout } from ${INDEX};
      const print = (sink, ...values) => lastValueFrom(fromValues(values).pipe(sendBatches(sink)));
      ${script}`,
  };
  const line = command.replaceAll('run', () => '"$NODE" --input-type=module -e "$SCRIPT"');
  const { stdout } = spawnSync('sh', ['-c', line], { cwd, env, encoding: 'utf8' });
  return { stdout, out: () => readFileSync(join(cwd, 'out'), 'utf8') };
}

test('a short write to a file is not confirmed, and its torn line does not spoil the next run', () => {
  const script = `await print(toStdout(), 'x'.repeat(1000)).catch(({ code }) => console.error(code));`;
  const { stdout, out } = inShell('(ulimit -f 1; run 2>&1 >> out); run >> out; run >> out', script);
  expect([stdout, out()]).toEqual(['file-unwritable\n', [512, 1000, 1000].map((n) => `${'x'.repeat(n)}\n`).join('')]);
});

test.runIf(process.platform === 'linux')('a device that is full confirms nothing', () => {
  const script = `
    await print(toStdout(), 1).catch(({ code }) => console.error(code));
    const send = toFile('/dev/full').send({ records: [{ value: 1 }] }, { signal: new AbortController().signal });
    await send.catch(({ code }) => console.error(code));`;
  expect(inShell('run 2>&1 > /dev/full', script).stdout).toBe('file-unwritable\nfile-unwritable\n');
});

test("a file sink on /dev/stderr is not overwritten by the process's own prints", () => {
  const script = `console.error('a'); await print(toFile('/dev/stderr'), 'b'); console.error('c');`;
  expect(inShell('run 2> out', script).out()).toBe('a\nb\nc\n');
});

test.runIf(process.platform === 'linux')('every way to a real terminal spells out control characters', () => {
  const script = `
    for (const path of ['/dev/tty', '/dev/stdout', '/dev/stderr']) await print(toFile(path), '\\x1b[2J');
    await print(toFile('/dev/tty', { charset: 'latin1' }), '\\x9b2J');
    await print(toStdout({ encoding: 'binary' }), Buffer.from([0x9b, 7, 10]));`;
  const shown = inShell("script -qec 'run' /dev/null", script).stdout.split('\r\n');
  expect(shown).toEqual(['\\u001b[2J', '\\u001b[2J', '\\u001b[2J', '\ufffd2J', '\ufffd\\u0007', '']);
});

test('a long record is spelled out with its characters whole', () => {
  const text = `${'€'.repeat(400_000)}\u009b`;
  expect(String(bytesForTerminal(Buffer.from(text))) === forTerminal(text)).toBe(true);
});

test('a reader that pauses holds the source back, and timeouts print nothing twice', async () => {
  const run = start(`
    const line = (_, i) => String(i).padEnd(999, '.');
    const source = fromValues(Array.from({ length: 10_000 }, line), { maxBufferBytes: 1_000_000 });
    source.events.subscribe(({ type, attempt }) => {
      if (type === 'retrying' && attempt === 3) console.error('read', source.snapshot().counts.events);
    });
    source.pipe(sendBatches(toStdout(), { timeoutMs: 50, retry: { maxDelayMs: 10 } })).subscribe();`);
  run.child.stdout.pause();
  const [, read] = await until(() => /^read (\d+)$/m.exec(run.stderr));
  expect(Number(read)).toBeLessThan(5000);
  run.child.stdout.resume();
  const { code, stdout } = await run.ended;
  expect(code).toBe(0);
  expect(stdout).toBe(Array.from({ length: 10_000 }, (_, i) => `${String(i).padEnd(999, '.')}\n`).join(''));
});

test('on a terminal, control characters are spelled out', async () => {
  const run = start(`
    process.stdout.isTTY = true;
    fromValues(['\\u001b]0;title\\u0007\\tok\\r']).pipe(sendBatches(toStdout())).subscribe();`);
  expect((await run.ended).stdout).toBe('\\u001b]0;title\\u0007\tok\\u000d\n');
});

test('JSON means the same once it is made safe for a terminal', () => {
  const value = { text: 'é\u009b2J\u202e\u007f' };
  const shown = forTerminal(JSON.stringify(value));
  expect([shown, JSON.parse(shown)]).toEqual(['{"text":"é\\u009b2J\\u202e\\u007f"}', value]);
});
