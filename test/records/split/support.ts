import { Payload } from '../../../src/records/payload.js';
import { Rejected } from '../../../src/records/split/pieces.js';
import { splitLimitsSchema } from '../../../src/records/split/rules.js';
import { Splitter } from '../../../src/records/split/splitter.js';

/** What a body gives, as text. Undefined if it stays whole. */
export function split(body, ruleSets = ['azure_records'], { limits = {}, hub = 'logs', properties = {} } = {}) {
  const result = new Splitter(ruleSets).split(
    new Payload(Buffer.from(body)),
    { hub, properties },
    splitLimitsSchema.parse(limits),
  );
  if (!result) return undefined;
  const rejected = result.pieces.filter((piece) => piece instanceof Rejected);
  return {
    records: result.pieces.filter((piece) => piece instanceof Payload).map((record) => record.text()),
    rejects: rejected.map(({ bytes }) => bytes.toString()),
    reasons: rejected.map(({ reason }) => reason),
    repairs: result.repairs,
    madeBytes: result.madeBytes,
  };
}

export const custom = (...rules) => [{ name: 'custom', rules }];
