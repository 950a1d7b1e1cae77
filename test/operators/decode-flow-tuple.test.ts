import { expect, it } from 'vitest';
import { decodeFlowTuple } from '../../src/operators/decode-flow-tuple.js';
import { runStep } from '../records/run-step.js';

const flow = { timestamp: 17, sourceIp: '::1', destinationIp: '192.0.2.4', sourcePort: 501, destinationPort: 443 };
const traffic = { packetsSent: 6, bytesSent: 840, packetsReceived: 5, bytesReceived: 0 };
const holding = (tuple) => `{"n":1.0,"flowTuple":${JSON.stringify(tuple)}}`;

it.each([
  ['T,O,A', { protocol: 'T', direction: 'O', decision: 'A' }],
  ['U,I,D,B,,,,', { protocol: 'U', direction: 'I', decision: 'D', state: 'B' }],
  ['T,O,A,E,6,840,5,0', { protocol: 'T', direction: 'O', decision: 'A', state: 'E', ...traffic }],
  ['6,O,E,NX,6,840,5,0', { protocol: 6, direction: 'O', state: 'E', encryption: 'NX', ...traffic }],
])('names the fields of a tuple that ends in %s', async (end, fields) => {
  const { texts } = await runStep([holding(`17,::1,192.0.2.4,501,443,${end}`)], decodeFlowTuple());
  expect(texts).toEqual([holding({ ...flow, ...fields })]);
});

it('passes anything else unchanged', async () => {
  const records = [holding('1,2,3'), holding(7), '{}', 'text'];
  expect((await runStep(records, decodeFlowTuple())).texts).toEqual(records);
});
