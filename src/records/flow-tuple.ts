// The tuple of an NSG or VNet flow log: a string of cells between commas. A log has millions, so no cell is decoded.
import { ByteSlice } from '../support/byte-slice.js';
import { copy } from './edits/container.js';
import { spliceable } from './edits/draft.js';
import { Name } from './outline.js';
import { BACKSLASH, CLOSE_OBJECT, COMMA, OPEN_OBJECT, QUOTE } from './syntax.js';
import { stringOf } from './tokens.js';

const FLOW = ['timestamp', 'sourceIp', 'destinationIp', 'sourcePort', 'destinationPort', 'protocol', 'direction'];
const TRAFFIC = ['packetsSent', 'bytesSent', 'packetsReceived', 'bytesReceived'];
const NSG_1 = labelsOf([...FLOW, 'decision']);
const NSG_2 = labelsOf([...FLOW, 'decision', 'state', ...TRAFFIC]);
const VNET = labelsOf([...FLOW, 'state', 'encryption', ...TRAFFIC]);
const PROTOCOL = FLOW.indexOf('protocol');
/** For the labels of any layout, and the quotes round its cells. */
const ROOM_BYTES = Math.max(...[NSG_2, VNET].map((labels) => labels.reduce((sum, { length }) => sum + length + 2, 0)));
const ZERO = 0x30;

/** Takes valid JSON. Undefined unless that is a string with the cells of a known layout. */
export function flowTupleAsObject(json: ByteSlice): ByteSlice | undefined {
  if (json.buffer[json.start] !== QUOTE) return undefined;
  const { buffer, start, end } = withPlainCommasAndDigits(json);
  /** Where the quotes and the commas are. */
  const bounds = [start];
  for (let at = start + 1; at < end - 1 && bounds.length <= VNET.length; at++)
    if (buffer[at] === COMMA) bounds.push(at);
  bounds.push(end - 1);
  const labels = layoutOf(buffer, bounds);
  if (!labels) return undefined;

  const object = Buffer.allocUnsafe(end - start + ROOM_BYTES);
  let at = 0;
  for (let index = 0; index < labels.length; index++) {
    const [label, from, to] = [labels[index] as Buffer, (bounds[index] as number) + 1, bounds[index + 1] as number];
    if (from === to) continue;
    object[at++] = COMMA;
    at = writeCell(buffer, from, to, object, copy(label, 0, label.length, object, at));
  }
  // The bracket takes the place of the first comma.
  const last = Math.max(at, 1);
  object[0] = OPEN_OBJECT;
  object[last] = CLOSE_OBJECT;
  return new ByteSlice(object, 0, last + 1);
}

function labelsOf(names: readonly string[]): Buffer[] {
  return names.map((name) => new Name(name).label.bytes);
}

/** An escape could spell either. */
function withPlainCommasAndDigits(string: ByteSlice): ByteSlice {
  const { buffer, start, end } = string;
  for (let at = start; at < end; at++) if (buffer[at] === BACKSLASH) return spliceable(stringOf(buffer, start, end));
  return string;
}

function layoutOf(buffer: Buffer, bounds: readonly number[]): readonly Buffer[] | undefined {
  const cells = bounds.length - 1;
  if (cells <= PROTOCOL) return undefined;
  // An NSG writes the protocol as a letter, and a VNet as IANA's number.
  const isVnet = isInteger(buffer, (bounds[PROTOCOL] as number) + 1, bounds[PROTOCOL + 1] as number);
  return (isVnet ? [VNET] : [NSG_1, NSG_2]).find(({ length }) => length === cells);
}

function writeCell(source: Buffer, start: number, end: number, target: Buffer, at: number): number {
  if (isInteger(source, start, end)) {
    let first = start;
    while (first < end - 1 && source[first] === ZERO) first++;
    return copy(source, first, end, target, at);
  }
  target[at] = QUOTE;
  const closing = copy(source, start, end, target, at + 1);
  target[closing] = QUOTE;
  return closing + 1;
}

function isInteger(bytes: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; at++)
    if ((bytes[at] as number) < ZERO || (bytes[at] as number) > ZERO + 9) return false;
  return end > start;
}
