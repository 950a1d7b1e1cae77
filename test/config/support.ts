import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { stringify } from 'yaml';
import { temporaryFolder } from '../helpers/process.js';

export const VERSION_1 = readFileSync(new URL('../fixtures/formats/config-v1.yaml', import.meta.url), 'utf8');

/** Writes `pipeline.yaml`, of text or of an object, and other files beside it. */
export function project(config, files = {}) {
  const folder = temporaryFolder();
  const write = (name, content) => {
    const isData = typeof content === 'object' && !Buffer.isBuffer(content);
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), isData ? stringify({ version: 1, ...content }) : content);
  };
  for (const [name, content] of Object.entries({ 'pipeline.yaml': config, ...files })) write(name, content);
  const read = (name) => readFileSync(join(folder, name), 'utf8');
  return { folder, path: join(folder, 'pipeline.yaml'), write, read };
}
