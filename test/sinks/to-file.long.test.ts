import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { toFile } from '../../src/sinks/to-file.js';
import { startNode, temporaryFolder } from '../helpers/process.js';

const RECORD_LENGTH = 100_000;
const MAX_KILLS = 20;

/** Batches of 20 MB, so that one takes many writes. It prints how many records are confirmed. */
const WRITER = `
  import { randomBytes } from 'node:crypto';
  import { writeSync } from 'node:fs';
  import { toFile } from ${JSON.stringify(new URL('../../dist/sinks/to-file.js', import.meta.url))};
  const sink = toFile(process.argv[1], JSON.parse(process.argv[2]));
  const text = 'x' + randomBytes(${RECORD_LENGTH}).toString('hex').slice(1, ${RECORD_LENGTH});
  for (let n = 0, count = 2; ; count = 200) {
    const records = Array.from({ length: count }, () => ({ value: { n: n++, text } }));
    await sink.send({ records }, { signal: new AbortController().signal });
    writeSync(1, n + '\\n');
  }`;

const sizeOf = (path) => (existsSync(path) ? statSync(path).size : 0);

test.each([{}, { encoding: 'csv' }, { compression: 'gzip' }])(
  'after SIGKILL in mid-write, a file of %j has all that was confirmed, and nothing torn',
  async (options) => {
    let repairs = 0;
    for (let kills = 0; repairs < 2 && kills < MAX_KILLS; kills++) {
      const path = join(temporaryFolder(), 'out');
      const run = startNode(['--input-type=module', '-e', WRITER, path, JSON.stringify(options)]);
      while (sizeOf(path) < 3 * RECORD_LENGTH && run.child.exitCode === null) await setImmediate();
      run.child.kill('SIGKILL');
      const { signal, stdout, stderr } = await run.ended;
      expect(signal, stderr).toBe('SIGKILL');
      const crashedSize = sizeOf(path);

      const sink = toFile(path, options);
      const context = { signal: new AbortController().signal };
      await sink.open(context);
      if (sizeOf(path) < crashedSize) repairs++;
      await sink.send({ records: [{ value: { n: -1, text: 'x'.repeat(RECORD_LENGTH) } }] }, context);
      await sink.close();

      const bytes = readFileSync(path);
      const lines = String(options.compression ? gunzipSync(bytes) : bytes).split('\n');
      expect(lines.pop()).toBe('');
      if (options.encoding) expect(lines.shift()).toBe('n,text');
      const records = lines.map((line) => (options.encoding ? line.split(',') : Object.values(JSON.parse(line))));
      expect(records.map(([n, text]) => [Number(n), text.length])).toEqual(
        records.map((_, index) => [index === records.length - 1 ? -1 : index, RECORD_LENGTH]),
      );
      expect(records.length).toBeGreaterThan(Number(stdout.trim().split('\n').at(-1)));
    }
    expect(repairs, 'kills that tore the file').toBe(2);
  },
);
