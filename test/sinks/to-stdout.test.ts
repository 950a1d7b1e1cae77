import { expect, test } from 'vitest';
import { forTerminal } from '../../src/records/encodings/terminal.js';
import { startNode } from '../support/process.js';
import { until } from '../support/until.js';

const INDEX = JSON.stringify(new URL('../../dist/index.js', import.meta.url));
const start = (script) =>
  startNode(['--input-type=module', '-e', `import { fromValues, sendBatches, toStdout } from ${INDEX}; ${script}`]);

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
