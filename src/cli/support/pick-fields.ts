import { payloadStep } from '../../operators/payload-step.js';
import type { RecordOperator } from '../../operators/step.js';
import { outlinedJsonOf } from '../../records/encodings/json-text.js';
import { Member, objectOf } from '../../records/members.js';
import { Name } from '../../records/name.js';
import { locate } from '../../records/outline.js';
import type { Payload } from '../../records/payload.js';

/** Keeps the named fields, in that order and with their digits. A record that lacks one is rejected: it may be a typo. */
export function pickFields(names: readonly string[]): RecordOperator<Payload> {
  const fields = names.map((name) => new Name(name));
  return payloadStep('--fields', (claim, emit) => {
    const json = outlinedJsonOf(claim.value);
    const members: Member[] = [];
    for (const field of fields) {
      const value = locate(json, [field]);
      if (!value) return claim.reject(`The record has no field ${JSON.stringify(field.text)}, which --fields names.`);
      members.push(new Member(field.text, value.bytes.toString()));
    }
    emit(claim.replace(objectOf(members)));
  });
}
