// Divides a CPU profile among the steps. Timing each call would cost more than many a step does.
import type { Profiler } from 'node:inspector';
import { moduleOf } from './modules.js';
import type { Step } from './steps.js';

export interface Share {
  readonly name: string;
  /** Of the time in which the main thread was busy, from 0 to 1. */
  readonly share: number;
}

const READING = '(reading events and replies)';
const STATE = '(state and timers)';
const SENDING = '(encoding and sending)';
const OWN_CODE = '(your code, called later)';
const COLLECTION = '(garbage collection)';
const OTHER = '(other)';

/** For work that no step has called, as after a timer or a read. */
const PARTS: readonly (readonly [RegExp, string])[] = [
  [/^\/config\/dialects\/|^\/operators\/(flat-map|handle)/, OWN_CODE],
  [/^\/(sinks|engine\/sending)\/|^\/protocols\/(http\/|amqp\/(publisher|batch))/, SENDING],
  [/^\/(engine\/reading|protocols)\/|^\/engine\/state\/merge/, READING],
  [/^\/(operators\/stateful|engine\/state|stores)\//, STATE],
];

/** Empty if no step was seen at work, as when the pipeline only waited for its sink. */
export function sharesOf({ nodes }: Profiler.Profile, steps: readonly Pick<Step, 'name' | 'mark'>[]): Share[] {
  const names = namesOf(steps);
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const order = [READING, ...names.values(), STATE, SENDING, OWN_CODE, COLLECTION, OTHER];
  const hits = new Map(order.map((name) => [name, 0]));
  // A step calls the next, so time is the innermost one's.
  const visits = nodes.slice(0, 1).map((node) => ({ node, outer: OTHER, isInStep: false }));
  for (const { node, outer, isInStep } of visits) {
    const { callFrame, hitCount = 0, children = [] } = node;
    if (callFrame.functionName === '(idle)') continue;
    const step = names.get(callFrame.url);
    const name = step ?? (isInStep ? outer : partOf(callFrame, outer));
    hits.set(name, (hits.get(name) ?? 0) + hitCount);
    for (const id of children) {
      visits.push({ node: byId.get(id) as Profiler.ProfileNode, outer: name, isInStep: isInStep || Boolean(step) });
    }
  }
  if (![...names.values()].some((name) => hits.get(name))) return [];
  const total = [...hits.values()].reduce((sum, count) => sum + count, 0);
  const shown = [...hits].filter(([name, count]) => count > 0 || ![STATE, OWN_CODE].includes(name));
  return shown.map(([name, count]) => ({ name, share: count / total }));
}

function partOf(frame: Profiler.ProfileNode['callFrame'], outer: string): string {
  const { functionName, url } = frame;
  if (functionName === '(garbage collector)') return COLLECTION;
  if (outer === OWN_CODE) return outer;
  const module = moduleOf(frame);
  if (module !== undefined) return PARTS.find(([path]) => path.test(module))?.[1] ?? outer;
  if (outer === OTHER && url.includes('/node_modules/rhea/')) return READING;
  return url.startsWith('file:') && !url.includes('/node_modules/') ? OWN_CODE : outer;
}

/** By mark. The parts of a step that the user has named are one; other namesakes are numbered. */
function namesOf(steps: readonly Pick<Step, 'name' | 'mark'>[]): Map<string, string> {
  const seen: Map<string, number> = new Map();
  return new Map(
    steps.map(({ name, mark }) => {
      const nth = (seen.get(name) ?? 0) + 1;
      seen.set(name, nth);
      return [mark, nth === 1 || /"|^sink ./.test(name) ? name : `${name} #${nth}`];
    }),
  );
}
