// What the cases of the library share. Each side is given the bytes of events, and gives the bytes of each result.
import { comparable, eventsFor, packingOf } from './inputs.mjs';
import { KINDS } from './kinds.mjs';

/** Not at the top, so that a baseline's heap is as small as a plain script's. */
export const loadRxhub = () => import('rxhub');

export function libraryCase(name, step, kind) {
  return {
    name: `${name}/${kind}/library`,
    through: 'library',
    against: step.against ?? 'parse, stringify',
    size: KINDS[kind].size,
    goal: 1,
    covers: [name, ...(step.covers ?? [])],
    prepare: (setting) => ({ events: packed(eventsFor(step, kind, setting)) }),
    outputOf: (output) => comparable(step, output.map(String)),
  };
}

/** Ranges of one buffer, as events are when they have been received. */
function packed(texts) {
  const bounds = new Uint32Array(texts.length + 1);
  for (const [index, text] of texts.entries()) bounds[index + 1] = bounds[index] + Buffer.byteLength(text);
  return { buffer: Buffer.from(texts.join('')), bounds, count: texts.length };
}

export const textAt = ({ buffer, bounds }, index) => buffer.toString('utf8', bounds[index], bounds[index + 1]);

/** The events as a hub gives them, split if they are batches. The cost of this source counts as the step's. */
export async function recordsOf({ buffer, bounds, count }, step, kind) {
  const [{ fromValues, splitRecords }, { Payload }] = await Promise.all([
    loadRxhub(),
    import('../../../dist/records/payload.js'),
  ]);
  function* payloads() {
    for (let index = 0; index < count; index++) yield new Payload(buffer, bounds[index], bounds[index + 1]);
  }
  const source = fromValues(payloads());
  return packingOf(step, kind) === 'batches' ? source.pipe(splitRecords()) : source;
}

/** Stands for wherever results go. Only a checked turn keeps them. */
export function outputFor({ isChecked }) {
  const kept = [];
  const write = (bytes) => {
    kept[isChecked ? kept.length : 0] = bytes;
  };
  return { kept, write };
}
