// The build puts many modules in one file, called a pack, and heads each with a comment that gives its path.
import { readFileSync } from 'node:fs';
import type { Runtime } from 'node:inspector';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const LIBRARY: string = pathToFileURL(join(__dirname, '../../..')).href;

/** For each pack that has been read, the module of each line. */
const packs: Map<string, readonly string[]> = new Map();

/** Which of rxhub's modules a profile's frame is in, such as `/engine/run.js`. Undefined for other code. */
export function moduleOf({ url, lineNumber }: Pick<Runtime.CallFrame, 'url' | 'lineNumber'>): string | undefined {
  if (!url.startsWith(LIBRARY)) return undefined;
  const path = url.slice(LIBRARY.length);
  if (!path.startsWith('/packs/')) return path;
  if (!packs.has(url)) packs.set(url, modulesByLine(readFileSync(new URL(url), 'utf8'), path));
  return packs.get(url)?.[lineNumber];
}

function modulesByLine(pack: string, path: string): string[] {
  let module = path;
  return pack.split('\n').map((line) => {
    const [, headed] = /^\/\/ src(\/\S+)\.ts$/.exec(line) ?? [];
    if (headed) module = `${headed}.js`;
    return module;
  });
}
