// A segment file is its header line, then frames. A frame is five big-endian 32-bit words, then its content:
// the mark "RXSF", the content's length, how many records it holds, its CRC-32, and the CRC-32 of those four words.
import { crc32 } from 'node:zlib';

export const FORMAT_VERSION = 1;
export const SEGMENT_HEADER: Buffer = Buffer.from(`rxhub spool ${FORMAT_VERSION}\n`);

const MARK = Buffer.from('RXSF');
const LENGTH_AT = 4;
const COUNT_AT = 8;
const CONTENT_CRC_AT = 12;
const HEAD_CRC_AT = 16;
const HEAD_BYTES = 20;

/** What the next `byteLength` bytes of a segment are. A tail is `torn` if an interrupted write explains it. */
export type Piece =
  | { readonly kind: 'frame'; readonly byteLength: number; readonly count: number; readonly content: Buffer }
  | { readonly kind: 'header' | 'damaged' | 'torn'; readonly byteLength: number };

export function frameOf(records: readonly Buffer[]): Buffer {
  const frame = Buffer.concat([MARK, Buffer.alloc(HEAD_BYTES - MARK.length), ...records]);
  frame.writeUInt32BE(frame.length - HEAD_BYTES, LENGTH_AT);
  frame.writeUInt32BE(records.length, COUNT_AT);
  frame.writeUInt32BE(crc32(frame.subarray(HEAD_BYTES)), CONTENT_CRC_AT);
  frame.writeUInt32BE(crc32(frame.subarray(0, HEAD_CRC_AT)), HEAD_CRC_AT);
  return frame;
}

/** Undefined if the bytes do not start as any version's segment does. */
export function versionOf(segment: Buffer): number | undefined {
  const version = /^rxhub spool (\d+)\n/.exec(segment.toString('latin1', 0, 32))?.[1];
  return version === undefined ? undefined : Number(version);
}

/** `rest` runs to the end of the segment, and is not empty. */
export function firstPiece(rest: Buffer): Piece {
  if (rest.subarray(0, SEGMENT_HEADER.length).equals(SEGMENT_HEADER)) {
    return { kind: 'header', byteLength: SEGMENT_HEADER.length };
  }
  if (hasSoundHead(rest)) {
    const byteLength = HEAD_BYTES + rest.readUInt32BE(LENGTH_AT);
    if (byteLength > rest.length) return { kind: 'torn', byteLength: rest.length };
    const content = rest.subarray(HEAD_BYTES, byteLength);
    if (crc32(content) !== rest.readUInt32BE(CONTENT_CRC_AT)) return { kind: 'damaged', byteLength };
    return { kind: 'frame', byteLength, count: rest.readUInt32BE(COUNT_AT), content };
  }
  // After a power cut, some file systems show zeros where a write was under way.
  if (rest.length < HEAD_BYTES || rest.every((byte) => byte === 0)) return { kind: 'torn', byteLength: rest.length };
  let next = rest.indexOf(MARK, 1);
  while (next >= 0 && !hasSoundHead(rest.subarray(next))) next = rest.indexOf(MARK, next + 1);
  return { kind: 'damaged', byteLength: next < 0 ? rest.length : next };
}

export function* piecesOf(segment: Buffer): Generator<Piece> {
  for (let rest = segment; rest.length > 0; ) {
    const piece = firstPiece(rest);
    yield piece;
    rest = rest.subarray(piece.byteLength);
  }
}

/** How many bytes at the end of a segment were never confirmed, and can be cut off. */
export function tornBytes(segment: Buffer): number {
  for (const { kind, byteLength } of piecesOf(segment)) if (kind === 'torn') return byteLength;
  return 0;
}

function hasSoundHead(bytes: Buffer): boolean {
  return bytes.length >= HEAD_BYTES && crc32(bytes.subarray(0, HEAD_CRC_AT)) === bytes.readUInt32BE(HEAD_CRC_AT);
}
