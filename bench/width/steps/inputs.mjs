// The events that a step is given, and how the outputs of both sides are made comparable.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Records } from '../../records/index.mjs';
import { KEYS, KINDS } from './kinds.mjs';

const PER_EVENT = 20;
const ENQUEUED_TIME = /"enqueuedTime":"[\d-]{10}T[\d:.]{12}Z"/;

const PACKINGS = {
  single: { perEvent: 1, pack: ([text]) => text },
  batches: { perEvent: PER_EVENT, pack: (texts) => `{"records":[${texts}]}` },
  lines: { perEvent: PER_EVENT, pack: (texts) => texts.join('\n') },
};

export const packingOf = (step, kind) => step.events ?? KINDS[kind].events;

export function eventsFor(step, kind, { size, seed }) {
  const records = new Records({ kind, seed, keys: KEYS });
  const { perEvent, pack } = PACKINGS[packingOf(step, kind)];
  const textOf = (number) =>
    step.reshape ? JSON.stringify(step.reshape(records.value(number), number, KINDS[kind])) : records.text(number);
  return Array.from({ length: Math.ceil(size / perEvent) }, (_, event) => {
    const first = event * perEvent;
    return pack(Array.from({ length: Math.min(perEvent, size - first) }, (_, index) => textOf(first + index)));
  });
}

/** A lookup table with a row for every key. Returns its path. */
export function writeTable(kind, { seed, folder }) {
  const records = new Records({ kind, seed, keys: KEYS });
  const keys = new Set(Array.from({ length: 20 * KEYS }, (_, number) => records.keyOf(number)));
  const path = join(folder, 'table.json');
  writeFileSync(path, JSON.stringify([...keys].map((key, index) => ({ key, site: `Site ${index}`, tier: index % 3 }))));
  return path;
}

export function comparable(step, lines) {
  // The time of arrival is each run's own.
  const timeless = step.needsPlace ? lines.map((line) => line.replace(ENQUEUED_TIME, '"enqueuedTime":0')) : lines;
  if (step.isUnordered) timeless.sort();
  return step.isMemberOrderFree ? timeless.map((line) => JSON.parse(line)) : timeless;
}
