import { readFileSync } from 'node:fs';
import { table } from './tables.mjs';

const SHOWN = 25;

/** The functions in which most samples fell. Chrome's DevTools and speedscope show the rest. */
export function describeProfile(path) {
  const hits = new Map();
  let total = 0;
  for (const { callFrame, hitCount } of JSON.parse(readFileSync(path, 'utf8')).nodes) {
    const { functionName, url, lineNumber } = callFrame;
    if (functionName === '(idle)') continue;
    const place = url && `${url.replace(/^.*\/(dist|node_modules)\//, '')}:${lineNumber + 1}`;
    const name = `${functionName || '(anonymous)'} ${place}`;
    hits.set(name, (hits.get(name) ?? 0) + hitCount);
    total += hitCount;
  }
  const top = [...hits].sort(([, one], [, other]) => other - one).slice(0, SHOWN);
  return `Own time in ${path}\n${table(top.map(([name, count]) => [name, `${((100 * count) / total).toFixed(1)}%`]))}`;
}
