import { messageOf } from '../../core/errors.js';
import { type RecordOperator, step } from '../../operators/step.js';
import { fieldsOf, jsonOf } from '../../records/encodings/json-text.js';
import { Payload } from '../../records/payload.js';

/** Keeps the named fields, in that order and with their digits. A record that lacks one is rejected: it may be a typo. */
export function pickFields(names: readonly string[]): RecordOperator<Payload> {
  return step('--fields', (claim, emit) => {
    let picked: string;
    try {
      picked = pick(jsonOf(claim.value), names);
    } catch (error) {
      return claim.reject(messageOf(error));
    }
    emit(claim.replace(new Payload(Buffer.from(picked))));
  });
}

function pick(json: string, names: readonly string[]): string {
  const fields = json.startsWith('{') ? fieldsOf(json) : undefined;
  const members = names.map((name) => {
    const value = fields?.get(name);
    if (value === undefined) throw new Error(`The record has no field ${JSON.stringify(name)}, which --fields names.`);
    return `${JSON.stringify(name)}:${value}`;
  });
  return `{${members.join(',')}}`;
}
