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
    prepare: (setting) => ({ events: eventsFor(step, kind, setting).map((text) => Buffer.from(text)) }),
    outputOf: (output) => comparable(step, output.map(String)),
  };
}

/** The events as a hub gives them, split if they are batches. The cost of this source counts as the step's. */
export async function recordsOf(events, step, kind) {
  const [{ fromValues, splitRecords }, { Payload }] = await Promise.all([
    loadRxhub(),
    import('../../../dist/records/payload.js'),
  ]);
  function* payloads() {
    for (const event of events) yield new Payload(event);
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
