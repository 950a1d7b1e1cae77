// Writes and reads segments as streams, so that a part or two is all that is in memory.
import type { StoredActor } from '../../engine/state/store.js';
import type { Shelf } from './backend.js';
import { damaged, decodeLine, encodeLine, partName, partsOf, type Segment, seal, unseal } from './format.js';
import { merge, type Pace, type Sorted } from './sorted.js';

/** Small enough for one request to end in time on a slow line. */
export const PART_BYTES = 2 * 1024 * 1024;
/** About a millisecond's worth of JSON. */
const LINE_LENGTH = 64 * 1024;
const TIMER_LENGTH = 32;
const NEWLINE = 0x0a;

export async function writeSegment(shelf: Shelf, id: string, actors: Sorted, pace: Pace): Promise<Segment> {
  let partCount = 0;
  let bytes = 0;
  for await (const content of cutIntoParts(linesOf(actors, pace))) {
    const name = partName(id, partCount++);
    await shelf.create(name, seal(name, content));
    bytes += content.length;
  }
  return { id, partCount, bytes };
}

async function* linesOf(actors: Sorted, pace: Pace): AsyncGenerator<Buffer> {
  let line: StoredActor[] = [];
  let step = '';
  let length = 0;
  for await (const block of actors) {
    for (const actor of block) {
      if (line.length > 0 && (actor.step !== step || length >= LINE_LENGTH)) {
        yield encodeLine(step, line);
        await pace();
        line = [];
        length = 0;
      }
      step = actor.step;
      line.push(actor);
      length += actor.key.length + (actor.state?.length ?? 0) + actor.timers.length * TIMER_LENGTH;
    }
  }
  if (line.length > 0) yield encodeLine(step, line);
}

/** A line may span parts, so no part is large even if one actor is. */
async function* cutIntoParts(lines: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let pieces: Buffer[] = [];
  let room = PART_BYTES;
  for await (let line of lines) {
    while (line.length > room) {
      yield Buffer.concat([...pieces, line.subarray(0, room)]);
      line = line.subarray(room);
      pieces = [];
      room = PART_BYTES;
    }
    pieces.push(line);
    room -= line.length;
  }
  if (pieces.length > 0) yield Buffer.concat(pieces);
}

/** What the segments, oldest first, say together. That includes which actors are gone. */
export function readSegments(shelf: Shelf, segments: readonly Segment[], pace: Pace): Sorted {
  const streams = segments.map((segment) => readSegment(shelf, segment, pace));
  return merge(streams, pace);
}

async function* readSegment(shelf: Shelf, segment: Segment, pace: Pace): Sorted {
  let pieces: Buffer[] = [];
  for await (let content of readParts(shelf, partsOf(segment))) {
    for (let end = content.indexOf(NEWLINE); end >= 0; end = content.indexOf(NEWLINE)) {
      await pace();
      yield decodeLine(Buffer.concat([...pieces, content.subarray(0, end)]));
      pieces = [];
      content = content.subarray(end + 1);
    }
    pieces.push(content);
  }
}

/** Each is fetched while the one before it is decoded. */
async function* readParts(shelf: Shelf, names: readonly string[]): AsyncGenerator<Buffer> {
  let previous: Promise<Buffer> | undefined;
  for (const name of names) {
    const reading = readPart(shelf, name);
    // Its failure is met when its turn comes, if that ever does.
    reading.catch(() => {});
    if (previous) yield await previous;
    previous = reading;
  }
  if (previous) yield await previous;
}

async function readPart(shelf: Shelf, name: string): Promise<Buffer> {
  const bytes = await shelf.read(name);
  if (!bytes) throw damaged(shelf, name, 'is missing');
  return unseal(shelf, name, bytes);
}
