// Runs example.ts as a user would: compiled in a project of its own against the built package, in its own process.
import { execFile } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { startLocalHub } from '../../src/testing/index.js';
import { startAzurite } from '../helpers/azurite.mjs';
import { startNode } from '../helpers/process.js';
import { until } from '../helpers/until.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const PARTITIONS = 8;
const KEYS_PER_PARTITION = 5;
const RECORDS_PER_EVENT = 50;
const FILTERED_OUT = '{"resourceId":"/sites/noise","category":"AppServiceHTTPLogs"}';

/** Parsing and writing it again would change its number, its escapes and its duplicate name. */
function recordOf(n) {
  const event = Math.floor(n / RECORDS_PER_EVENT);
  const key = `/sites/${event % PARTITIONS}-${n % KEYS_PER_PARTITION}`;
  const awkward = `"id":9007199254740993${n},"ratio":1.10,"text":"é \\u00e9 \\/ 😀","text":""`;
  return { key, text: `{"n":${n},"resourceId":"${key}","category":"Audit",${awkward}}` };
}

async function compileExample(project) {
  mkdirSync(join(project, 'node_modules'));
  symlinkSync(ROOT, join(project, 'node_modules/rxhub'));
  for (const name of ['rxjs', '@types'])
    symlinkSync(join(ROOT, 'node_modules', name), join(project, 'node_modules', name));
  copyFileSync(join(ROOT, 'test/relay/example.ts'), join(project, 'example.mts'));
  const flags = '--strict --skipLibCheck --module nodenext --target es2023 --types node example.mts'.split(' ');
  await promisify(execFile)(join(ROOT, 'node_modules/.bin/tsc'), flags, { cwd: project }).catch(
    ({ stdout, message }) => {
      throw new Error(`The example does not compile:\n${stdout || message}`);
    },
  );
}

/** Call at the top of a test file. Returns the function that gives each test its hubs and an empty container. */
export function useRelay() {
  let project;
  let azurite;
  beforeAll(async () => {
    project = mkdtempSync(join(tmpdir(), 'rxhub-example-'));
    const compiled = compileExample(project);
    azurite = await startAzurite();
    await compiled;
  });
  afterAll(async () => {
    rmSync(project, { recursive: true, force: true });
    await azurite?.close();
  });

  return async () => {
    const hub = await startLocalHub({ hubs: { 'insights-logs': PARTITIONS, processed: PARTITIONS } });
    const container = azurite.containerClient('checkpoints');
    await container.create();
    onTestFinished(() => Promise.all([hub.close(), container.delete()]).then(() => {}));
    let published = 0;

    return {
      hub,
      /** Adds this many records that pass the filter, and one more to each event that does not. */
      publish(records) {
        for (const end = published + records; published < end; published += RECORDS_PER_EVENT) {
          const texts = Array.from({ length: RECORDS_PER_EVENT }, (_, index) => recordOf(published + index).text);
          const partitionId = `${(published / RECORDS_PER_EVENT) % PARTITIONS}`;
          hub.publish('insights-logs', [`{"records": [${FILTERED_OUT}, ${texts.join(',\n')}]}`], { partitionId });
        }
      },
      start() {
        const run = startNode([join(project, 'example.mjs'), hub.connectionString, azurite.connectionString]);
        return {
          ...run,
          until: (condition) =>
            until(() => {
              if (run.child.exitCode !== null) throw new Error(`The relay ended early:\n${run.stderr}`);
              return condition();
            }, 240_000),
          /** Resolves to the sum of the receipts that it printed. */
          async drain() {
            run.child.kill('SIGTERM');
            const { code, stdout, stderr } = await run.ended;
            expect(code, stderr).toBe(0);
            return stdout.split('\n').reduce((sum, line) => sum + Number(line), 0);
          },
        };
      },
      /** How many input events the checkpoints have passed. */
      async checkpointed() {
        let events = 0;
        for await (const { metadata } of container.listBlobsFlat({ includeMetadata: true })) {
          events += Number(metadata.sequencenumber ?? -1) + 1;
        }
        return events;
      },
      /** Checks every byte, key, partition and first arrival, and returns the number of repeats. */
      verify() {
        const output = hub.events('processed');
        const seen = new Set();
        const keys = new Map();
        for (const { body, partitionKey, partitionId } of output) {
          const { n } = JSON.parse(body.toString());
          const { key, text } = recordOf(n);
          const last = keys.get(key) ?? { n: -1, partitionId };
          const isExact = body.equals(Buffer.from(text)) && partitionKey === key;
          if (!isExact) expect.fail(`${text} arrived as ${body}, with the key ${partitionKey}`);
          if (last.partitionId !== partitionId) expect.fail(`${key} is on two partitions`);
          if (seen.has(n)) continue;
          if (n < last.n) expect.fail(`${n} first arrived after ${last.n}`);
          seen.add(n);
          keys.set(key, { n, partitionId });
        }
        expect(seen.size).toBe(published);
        return output.length - seen.size;
      },
    };
  };
}
