import { lastValueFrom, tap, toArray } from 'rxjs';
import { fromValues } from '../../src/sources/from-values.js';

export const quiet = { debug() {}, info() {}, warn() {}, error() {} };

/** A dead-letter sink that keeps what it is sent. */
export function letterBox() {
  const letters = [];
  return { letters, send: async ({ values }) => void letters.push(...values) };
}

/** Runs values through operators to the end, and settles each record. */
export async function runStep(values, ...operators) {
  const deadLetter = letterBox();
  const source = fromValues(values, { deadLetter, logger: quiet });
  const records = await lastValueFrom(
    source.pipe(
      ...operators,
      tap((record) => record.ack()),
      toArray(),
    ),
  );
  const texts = records.map(({ value }) => value.text());
  return { records, texts, letters: deadLetter.letters, ...source.snapshot() };
}
