import { rejectForThrow } from '../engine/callbacks.js';
import type { Claim } from '../engine/tracking/claim.js';
import { Payload } from '../records/payload.js';
import { stringify } from '../records/stringify.js';
import { bytesOf, toUtf8 } from '../records/values.js';
import { type Doubt, type Emit, type RecordOperator, step } from './step.js';

/** A step that works on bytes. */
export function payloadStep(
  name: string,
  process: (claim: Claim<Payload>, emit: Emit<Payload>) => void,
  doubt?: Doubt<Payload>,
): RecordOperator<unknown, Payload> {
  return step(
    name,
    (taken, emit) => {
      const claim = asPayload(taken);
      if (claim) process(claim, emit);
    },
    doubt,
  );
}

/** Takes text as UTF-8 and any other value as its JSON. A value that has none is rejected. */
export function asPayload(claim: Claim<unknown>): Claim<Payload> | undefined {
  try {
    return claim.replace(payloadOf(claim.value));
  } catch (error) {
    rejectForThrow(claim, error);
    return undefined;
  }
}

export function payloadOf(value: unknown): Payload {
  if (value instanceof Payload) return value;
  const { buffer, start, end } = bytesOf(value) ?? toUtf8(typeof value === 'string' ? value : stringify(value));
  return new Payload(buffer, start, end);
}
