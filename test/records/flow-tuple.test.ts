import fc from 'fast-check';
import { expect, test } from 'vitest';
import { flowTupleAsObject } from '../../src/records/flow-tuple.js';
import { stringify } from '../../src/records/stringify.js';
import { ByteSlice } from '../../src/support/byte-slice.js';

const FLOW = 'timestamp sourceIp destinationIp sourcePort destinationPort protocol direction';
const TRAFFIC = 'packetsSent bytesSent packetsReceived bytesReceived';
const NSG = [`${FLOW} decision`, `${FLOW} decision state ${TRAFFIC}`];
const VNET = [`${FLOW} state encryption ${TRAFFIC}`];
const isInteger = (cell) => /^\d+$/.test(cell);

function slowly(text) {
  const cells = text.split(',');
  const layouts = (isInteger(cells[5]) ? VNET : NSG).map((names) => names.split(' '));
  const names = layouts.find(({ length }) => length === cells.length);
  const members = names?.map((name, at) => [name, isInteger(cells[at]) ? BigInt(cells[at]) : cells[at] || undefined]);
  return members && stringify(new Map(members));
}

test.each([
  ['plain', ['', '', '0', '007', '6', 'T', '10.0.0.4', '-1', 'é', '12345678901234567890123', 'x'.repeat(60)]],
  ['all text', ['T']],
  ['all empty', ['']],
  ['escaped', ['', '6', 'T', '\\u0036', '1\\u002c2', '\\"', '\\\\', '\\u0001', '\\/']],
])('a tuple with %s cells gives what splitting its text would', (_, spellings) => {
  const cells = fc.array(fc.constantFrom(...spellings), { minLength: 4, maxLength: 15, size: 'max' });
  const property = fc.property(cells, (given) => {
    const json = Buffer.from(`["${given}"]`);
    const object = flowTupleAsObject(new ByteSlice(json, 1, json.length - 1));
    expect(object?.bytes.toString()).toBe(slowly(JSON.parse(json.toString())[0]));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
