import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Mask } from '../../../src/records/edits/mask.js';
import { ByteSlice } from '../../../src/support/byte-slice.js';

const text = fc.string({ unit: fc.constantFrom('a', 'b', '1', '22', '@', ':', '"', '\n', 'é', '🌱'), maxLength: 6 });
/** Few, so that they come again. */
const name = fc.constantFrom('a', 'name', 'a@b', 'né', 'x"221', 'line\n1');
const { value } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 3 }, text, fc.integer(), fc.boolean(), fc.array(tie('value')), tie('members')),
  members: fc.array(fc.tuple(name, tie('value')), { maxLength: 4 }).map((members) => new Map(members)),
}));

function write(value, spell) {
  if (Array.isArray(value)) return `[${value.map((element) => write(element, spell))}]`;
  if (value instanceof Map) return `{${[...value].map(([name, member]) => `${spell(name)}:${write(member, spell)}`)}}`;
  return typeof value === 'boolean' ? String(value) : spell(value);
}

test.each([/\w+@\w+/g, /^a/g, /\d{2,}$/g, /é|🌱/gu, /b*/g, /1*/gu, /\n/g])(
  '%s masks each token as it would alone',
  (pattern) => {
    const mask = new Mask(pattern, '«$&»');
    const property = fc.property(value, (given) => {
      const wanted = [];
      const expected = write(given, (token) => {
        const masked = String(token).replace(pattern, (match) => match && wanted.push(match) && '«$&»');
        return JSON.stringify(masked === String(token) ? token : masked);
      });
      const told = [];
      const json = new ByteSlice(Buffer.from(write(given, JSON.stringify)));
      const [masked = json] = mask.apply([json], (match) => told.push(match));
      expect([masked.bytes.toString(), told]).toEqual([expected, wanted]);
    });
    fc.assert(property, { seed: 1, numRuns: 150 });
  },
);
