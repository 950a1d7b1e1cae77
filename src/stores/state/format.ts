// The stored form of state. Every object is a line `rxhub-state <version> <checksum>`, and then its content.
//
// The head's content is JSON, and lists the unit's segments. A segment is lines of JSON, `[step, rows]`, in the order of
// step and key, and is cut into objects called parts. JSON keeps any string, even one with a lone surrogate.
import { crc32 } from 'node:zlib';
import type { StateHeader, StoredActor } from '../../engine/state/store.js';
import { RxhubError } from '../../support/errors.js';
import { HEAD, type Shelf } from './backend.js';

const VERSION = 1;
const FIRST_LINE = /^rxhub-state (\d+) /;
const MAX_FIRST_LINE_BYTES = 32;

/** The changes of one commit, or of several that were merged. It never changes. */
export interface Segment {
  readonly id: string;
  readonly partCount: number;
  readonly bytes: number;
}

export interface Head {
  /** Counts the writes, so that no two leave the same bytes. */
  readonly revision: number;
  readonly writtenAt: number;
  /** The fence that may write, until it is closed. */
  readonly owner?: string | undefined;
  readonly header?: StateHeader | undefined;
  /** Oldest first. */
  readonly segments: readonly Segment[];
}

/** Only the key, for an actor that is gone. */
type Row = readonly [key: string, state?: string, timers?: StoredActor['timers']];

const NO_TIMERS: StoredActor['timers'] = [];

export function partName(segmentId: string, index: number): string {
  return `${segmentId}.${index}`;
}

export function partsOf({ id, partCount }: Segment): string[] {
  return Array.from({ length: partCount }, (_, index) => partName(id, index));
}

/** The checksum covers the name too, so that one object cannot pass for another. */
function firstLine(name: string, content: Buffer): string {
  return `rxhub-state ${VERSION} ${crc32(content, crc32(name)).toString(16).padStart(8, '0')}\n`;
}

export function seal(name: string, content: Buffer): Buffer {
  return Buffer.concat([Buffer.from(firstLine(name, content)), content]);
}

export function unseal(shelf: Shelf, name: string, bytes: Buffer): Buffer {
  const start = bytes.toString('latin1', 0, MAX_FIRST_LINE_BYTES);
  const version = Number(FIRST_LINE.exec(start)?.[1]);
  if (version > VERSION) {
    const problem = `The state in ${shelf.placeOf(name)} has format ${version}; this rxhub reads ${VERSION}.`;
    throw new RxhubError('state-too-new', problem, {
      cure: 'Upgrade rxhub, or start empty with "rxhub state delete FILE --all".',
    });
  }
  const content = bytes.subarray(start.indexOf('\n') + 1);
  if (!start.startsWith(firstLine(name, content))) throw damaged(shelf, name, 'does not match its checksum');
  return content;
}

export function damaged(shelf: Shelf, name: string, fault: string): RxhubError {
  return new RxhubError('state-damaged', `The state is damaged: ${shelf.placeOf(name)} ${fault}.`, {
    cure: 'Restore its folder and the checkpoints from a backup, or start empty with "rxhub state delete FILE --all".',
  });
}

export function encodeHead(head: Head): Buffer {
  return seal(HEAD, Buffer.from(`${JSON.stringify(head)}\n`));
}

export function decodeHead(shelf: Shelf, bytes: Buffer): Head {
  return JSON.parse(unseal(shelf, HEAD, bytes).toString());
}

/** The actors are all of `step`. */
export function encodeLine(step: string, actors: readonly StoredActor[]): Buffer {
  const rows = actors.map(({ key, state, timers }): Row => {
    if (state === undefined) return [key];
    return timers.length === 0 ? [key, state] : [key, state, timers];
  });
  return Buffer.from(`${JSON.stringify([step, rows])}\n`);
}

export function decodeLine(line: Buffer): StoredActor[] {
  const [step, rows]: [string, Row[]] = JSON.parse(line.toString());
  return rows.map((row) => ({ step, key: row[0], state: row[1], timers: row[2] ?? NO_TIMERS }));
}
