import { isUtf8 } from 'node:buffer';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Payload } from '../../../src/records/payload.js';
import { Rejected } from '../../../src/records/split/pieces.js';
import { Splitter } from '../../../src/records/split/splitter.js';
import { isJson, joined, jsonText, mutate, mutation } from '../json-arbitraries.js';
import { split } from './support.js';

const splitter = new Splitter(['azure_records']);
const piecesOf = (body) => splitter.split(new Payload(body), {}).pieces;

const logRecords = fc
  .array(jsonText, { minLength: 3, maxLength: 5 })
  .map((values) =>
    values.map((value, index) => joined(`{"id":"<record ${index}>","properties":`, [value], '', ',"level":4}')),
  );

const layouts = {
  'an envelope': (texts) => `{"records": [${texts.join(', ')}]}`,
  'an array': (texts) => `[${texts.join(',')}]`,
  'JSON lines': (texts) => texts.join('\n'),
  'an envelope to a line': (texts) => texts.map((text) => `{"records":[${text}]}`).join('\r\n'),
};

it('changes no token of valid input, and repairs none', () => {
  fc.assert(
    fc.property(fc.array(jsonText), jsonText, (records, sibling) => {
      const { spaced } = joined(`{"x":${sibling.spaced}, "records" :[`, records, ',', ']}');
      expect(split(spaced)).toMatchObject({ records: records.map(({ compact }) => compact), rejects: [], repairs: 0 });
    }),
    { seed: 3, numRuns: 300 },
  );
});

it.each(Object.entries(layouts))('loses nothing of %s that is damaged anywhere, and gives only JSON', (_, layOut) => {
  fc.assert(
    fc.property(logRecords, fc.array(mutation, { minLength: 1, maxLength: 3 }), (records, mutations) => {
      const body = mutations.reduce(mutate, Buffer.from(layOut(records.map(({ spaced }) => spaced))));
      const pieces = piecesOf(body);
      for (const piece of pieces) {
        if (piece instanceof Rejected) expect(body.includes(piece.bytes)).toBe(true);
        else expect(isUtf8(piece.bytes) && isJson(piece.text()), piece.text()).toBe(true);
      }
      const idsIn = (bytes) => bytes.toString().match(/<record \d>/g) ?? [];
      expect(pieces.flatMap(({ bytes }) => idsIn(bytes))).toEqual(idsIn(body));
    }),
    { seed: 4, numRuns: 2500 },
  );
});

it('rejects a damaged record alone, whichever byte of it is lost, unless that leaves an array open', () => {
  const record = (id) =>
    `{"time":"t${id}","note":"a \\"b\\", c","properties":{"tags":[{"k":1},{"k":2}],"ok":true},"level":4}`;
  const whole = record(2);
  const damages = [...whole].flatMap((character, at) => [
    ...(character === ']' ? [] : [whole.slice(0, at) + whole.slice(at + 1)]),
    ...(at === 0 ? [] : [...'"x}{'].map((stray) => whole.slice(0, at) + stray + whole.slice(at))),
  ]);
  const outcomes = damages
    .filter((damaged) => !isJson(damaged))
    .map((damaged) => ({ damaged, ...split(layouts['an envelope']([record(1), damaged, record(3)])) }));
  expect(outcomes.length).toBeGreaterThan(200);
  const isAlone = ({ damaged, records, rejects }) =>
    rejects.length === 1 && rejects[0].endsWith(damaged) && records.at(-1) === record(3) && records.length <= 2;
  expect(outcomes.filter((outcome) => !isAlone(outcome))).toEqual([]);
});

it('delivers the whole records of a body that is cut anywhere, and one reject', () => {
  const records = [1, 2, 3].map((id) => `{"id":${id},"items":[{"id":8},{"id":9}],"note":"},{"}`);
  const body = layouts['an envelope'](records);
  for (let length = 1; length < body.length; length++) {
    const cut = body.slice(0, length);
    const whole = records.filter((record) => cut.includes(record));
    expect(split(cut), cut).toMatchObject({ records: whole, rejects: [expect.any(String)] });
  }
});
