import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const FOLDER = fileURLToPath(new URL('../fixtures/payloads/', import.meta.url));

const WITH_A_REJECT = [
  'bare-words-in-record',
  'unescaped-inner-json',
  'truncated-envelope',
  'plain-text',
  'binary-body',
];
const REPAIRS = { 'single-quoted-properties': 2, 'raw-newlines': 1, 'raw-control-characters': 1 };

/** An event's body, and what `azure_records` makes of it. */
export function payloadCase(name) {
  const expected = `${FOLDER}${name}.expected.ndjson`;
  return {
    name,
    body: readFileSync(`${FOLDER}${name}.in`),
    ndjson: existsSync(expected) ? readFileSync(expected, 'utf8') : '',
    rejected: WITH_A_REJECT.includes(name) ? 1 : 0,
    repaired: REPAIRS[name] ?? 0,
  };
}

export const payloadCases = readdirSync(FOLDER)
  .filter((file) => file.endsWith('.in'))
  .map((file) => payloadCase(file.slice(0, -'.in'.length)));
