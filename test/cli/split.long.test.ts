import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { temporaryFolder } from '../helpers/process.js';

const APP = fileURLToPath(new URL('../../dist/app.js', import.meta.url));
const REPORT_PEAK = "data:text/javascript,process.on('exit',()=>console.error(process.resourceUsage().maxRSS))";

test('a 1 GB file of JSON lines passes unchanged, in under 300 MB', async () => {
  const path = join(temporaryFolder(), 'large.ndjson');
  const written = createHash('sha1');
  for (let bytes = 0, id = 0; bytes < 2 ** 30; ) {
    const line = () => `{"id":${id++},"category":"AppServiceHTTPLogs","path":"${'/kiln'.repeat(id % 80)}"}\n`;
    const block = Array.from({ length: 10_000 }, line).join('');
    appendFileSync(path, block);
    written.update(block);
    bytes += block.length;
  }

  const child = spawn(process.execPath, ['--import', REPORT_PEAK, APP, 'split', path]);
  onTestFinished(() => void child.kill('SIGKILL'));
  const printed = createHash('sha1');
  child.stdout.on('data', (chunk) => printed.update(chunk));
  const [peakKiB, [code]] = await Promise.all([text(child.stderr), once(child, 'close')]);

  expect([code, printed.digest('hex')]).toEqual([0, written.digest('hex')]);
  console.log(`Peak memory: ${Math.round((Number(peakKiB) * 1024) / 1e6)} MB`);
  expect(Number(peakKiB) * 1024).toBeLessThan(300e6);
});
