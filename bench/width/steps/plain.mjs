// The loop around a step's plain code.
import { recordsIn } from './kinds.mjs';

/** `take` is given the text of each event, and `write` the JSON of each result. */
export async function plainLoop(step, kind, write, firstOffset = 0) {
  const plain = await step.plain(kind);
  const parse = step.isText ? (text) => [text] : step.events === 'lines' ? parseLines : recordsIn;
  const give = (value) => value !== undefined && write(JSON.stringify(value));
  let events = 0;

  function takePlaced(text) {
    const sequenceNumber = events++;
    const [offset, enqueuedTime] = [String(firstOffset + sequenceNumber), new Date().toJSON()];
    let index = 0;
    for (const record of parse(text)) give(plain(record, { sequenceNumber, offset, enqueuedTime, index: index++ }));
  }

  function take(text) {
    for (const record of parse(text)) give(plain(record));
  }

  async function takeAsync(text) {
    for (const record of parse(text)) give(await plain(record));
  }

  return {
    take: step.isAsync ? takeAsync : step.needsPlace ? takePlaced : take,
    end: () => plain.end?.().forEach(give),
  };
}

function parseLines(text) {
  return text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
}
