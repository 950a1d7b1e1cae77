import type { Payload } from '../records/payload.js';
import { counted } from '../support/units.js';
import { type Doubt, payloadStep, type RecordOperator } from './step.js';

const TUPLE = '$.flowTuple';
const FLOW = ['timestamp', 'sourceIp', 'destinationIp', 'sourcePort', 'destinationPort', 'protocol', 'direction'];
const TRAFFIC = ['packetsSent', 'bytesSent', 'packetsReceived', 'bytesReceived'];
const NSG_1 = [...FLOW, 'decision'];
const NSG_2 = [...NSG_1, 'state', ...TRAFFIC];
const VNET = [...FLOW, 'state', 'encryption', ...TRAFFIC];
const PROTOCOL = FLOW.indexOf('protocol');
const INTEGER = /^\d+$/;

const FINDS_NONE: Doubt<Payload> = {
  isDispelledBy: ({ value }) => typeof value.get(TUPLE) === 'object',
  afterRecords: 10_000,
  warning: (records) =>
    `found no flow tuple in ${counted(records, 'record')}. Split with nsg_flow_logs or vnet_flow_logs before it.`,
};

/**
 * Puts an object with named fields in the place of the `flowTuple` text of an NSG or VNet flow log. Empty fields are
 * left out. A record with anything else there passes unchanged.
 *
 * @example source.pipe(splitRecords(['vnet_flow_logs']), decodeFlowTuple())
 */
export function decodeFlowTuple(): RecordOperator<unknown, Payload> {
  return payloadStep(
    'decodeFlowTuple',
    (record) => {
      const tuple = record.value.get(TUPLE);
      const fields = typeof tuple === 'string' && named(tuple.split(','));
      return fields ? record.replace(record.value.set(TUPLE, fields)) : record;
    },
    FINDS_NONE,
  );
}

function named(cells: readonly string[]): object | undefined {
  // An NSG writes the protocol as a letter, and a VNet as IANA's number.
  const layouts = INTEGER.test(cells[PROTOCOL] ?? '') ? [VNET] : [NSG_1, NSG_2];
  const names = layouts.find(({ length }) => length === cells.length);
  if (!names) return undefined;
  const fields: Record<string, unknown> = {};
  for (let index = 0; index < names.length; index++) {
    const cell = cells[index];
    if (cell) fields[names[index] as string] = INTEGER.test(cell) ? integerOf(cell) : cell;
  }
  return fields;
}

function integerOf(digits: string): number | bigint {
  const number = Number(digits);
  return Number.isSafeInteger(number) ? number : BigInt(digits);
}
