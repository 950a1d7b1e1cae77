import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { outline } from '../../src/records/outline.js';
import { MAX_DEPTH, Scanner } from '../../src/records/scanner.js';
import { ByteSlice } from '../../src/support/byte-slice.js';
import { isJson, jsonText, mutate, mutation } from './json-arbitraries.js';

function accepts(bytes, before = '', after = '') {
  const buffer = Buffer.concat([Buffer.from(before), Buffer.from(bytes), Buffer.from(after)]);
  return outline(new ByteSlice(buffer, before.length, buffer.length - after.length)) !== undefined;
}

describe('the scanner', () => {
  it('accepts what JSON.parse accepts, whatever lies around the slice', () => {
    const verdicts = { true: 0, false: 0 };
    const around = fc.constantFrom('', '1', '"', '"}]', ']]]]', 'e', ' ');
    fc.assert(
      fc.property(jsonText, fc.array(mutation, { maxLength: 2 }), around, around, (json, mutations, before, after) => {
        const bytes = mutations.reduce(mutate, Buffer.from(json.spaced));
        const expected = isJson(bytes.toString().replace(/[\0 \t\r\n]+$/, ''));
        verdicts[String(expected)]++;
        return accepts(bytes, before, after) === expected;
      }),
      { seed: 1, numRuns: 10_000 },
    );
    expect(Math.min(verdicts.true, verdicts.false)).toBeGreaterThan(2000);
  });

  it('agrees with JSON.parse on every text of up to five characters of a number', () => {
    let texts = [''];
    for (let length = 0; length < 5; length++) {
      texts = texts.flatMap((text) => [...'01-+.eE'].map((character) => text + character));
      expect(texts.filter((text) => accepts(text))).toEqual(texts.filter(isJson));
    }
  });

  it('agrees with JSON.parse on every byte, at every place in a word, after every kind of neighbour', () => {
    const disagreements = [];
    for (const filler of [0x20, 0x21, 0x23, 0x5d, 0x80, 0xa2, 0xdc, 0xff]) {
      for (let place = 1; place <= 9; place++) {
        for (let byte = 0; byte < 256; byte++) {
          const bytes = Buffer.from([0x22, ...Array(9).fill(filler), 0x22]).fill(byte, place, place + 1);
          if (accepts(bytes) !== isJson(bytes.toString())) disagreements.push(bytes);
        }
      }
    }
    expect(disagreements).toEqual([]);
  });

  it('agrees with JSON.parse on every escape and on every byte between tokens', () => {
    const characters = Array.from({ length: 256 }, (_, code) => String.fromCharCode(code));
    const texts = characters.flatMap((one) => [
      `"\\${one}"`,
      `"\\u00${one}0"`,
      `[1${one}]`,
      `{${one}"a":1}`,
      `1${one}5`,
    ]);
    expect(texts.filter((text) => accepts(text))).toEqual(texts.filter(isJson));
  });

  it('stops at its nesting limit unless it is unbounded, and uses no stack for depth', () => {
    const texts = [MAX_DEPTH, MAX_DEPTH + 1, 1_000_000].map((depth) => '['.repeat(depth) + ']'.repeat(depth));
    expect(texts.map((text) => new Scanner(Buffer.from(text)).scan(0) > 0)).toEqual([true, false, false]);
    expect(texts.map((text) => [accepts(text), accepts(`${text.slice(0, -1)}}`)])).toEqual(
      Array(3).fill([true, false]),
    );
  });
});
