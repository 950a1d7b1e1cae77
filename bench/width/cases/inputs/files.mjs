// The records that the cases of files, sinks and commands read.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Records } from '../../../records/index.mjs';

/** Records in a small input: about 1 MB. */
export const SIZES = { iot: 6000, 'sign-ins': 300, audit: 400 };

/** A case for each kind of record. Those of other kinds than `usual` are extra. */
export function forEachKind(name, usual, caseOf) {
  return Object.entries(SIZES).map(([kind, size]) => ({
    name: `${name}/${kind}`,
    through: 'library',
    size,
    isExtra: !usual.includes(kind),
    ...caseOf(kind, size),
  }));
}

export function linesOf(kind, { seed, size }) {
  return new Records({ kind, seed }).lines(0, size);
}

export function valuesOf(kind, { seed, size }) {
  const records = new Records({ kind, seed });
  return Array.from({ length: size }, (_, number) => records.value(number));
}

/** Gives the file's path. */
export function saved({ folder }, name, content) {
  const path = join(folder, name);
  writeFileSync(path, content);
  return path;
}

/** Every member that any of the values has, in the order of first sight. */
export function columnsOf(values) {
  return [...new Set(values.flatMap(Object.keys))];
}
