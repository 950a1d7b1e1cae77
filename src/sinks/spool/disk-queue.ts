import { makeFolder, PRIVATE_FOLDER } from '../../support/disk.js';
import { type FailureKind, hasCode, messageOf, RxhubError } from '../../support/errors.js';
import { tryLockFolder, type Unlock } from '../../support/lock.js';
import type { Logger } from '../../support/logger.js';
import { Turns } from '../../support/turns.js';
import type { SpoolSettings } from './options.js';
import { FORMAT_VERSION, type Frame, SEGMENT_HEADER, Segment, stretchesOf } from './segment.js';

/** A segment is read in one piece, so this also bounds the memory that replay takes. */
const MAX_SEGMENT_BYTES = 4 * 2 ** 20;
/** Space comes back a segment at a time, so even a small queue needs several. */
const MIN_SEGMENTS = 8;
const NOTHING: Buffer = Buffer.alloc(0);

/** The oldest frames in the queue. They stay in it until they are given to `remove`. */
interface Front {
  readonly frames: readonly Frame[];
  readonly byteLength: number;
}

/** Frames in a locked folder, first in, first out. Any number may append; one reader calls `front`, then `remove`. */
export class DiskQueue {
  readonly segmentBytes: number;
  /** What its files take. */
  bytes: number;
  /** What has been read of the first segment, from its position on. */
  #readAhead: Buffer = NOTHING;
  /** Changes take turns, so that a segment is never renamed or removed under an append. */
  readonly #turns = new Turns();

  private constructor(
    private readonly settings: SpoolSettings,
    private readonly segments: Segment[],
    private readonly unlock: Unlock,
  ) {
    this.segmentBytes = Math.min(MAX_SEGMENT_BYTES, Math.ceil(settings.maxBytes / MIN_SEGMENTS));
    this.bytes = segments.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  static async open(settings: SpoolSettings): Promise<DiskQueue> {
    const { path, logger } = settings;
    let unlock: Unlock | undefined;
    try {
      await makeFolder(path, PRIVATE_FOLDER);
      unlock = await tryLockFolder(path);
      if (!unlock) throw inUse(path);
      const segments = await Segment.list(path);
      for (const segment of segments) await requireKnownVersion(segment);
      reportGaps(segments, logger);
      const last = segments.at(-1);
      if (last) await repairTail(last, logger);
      return new DiskQueue(settings, segments, unlock);
    } catch (error) {
      await unlock?.();
      throw diskFailure(path, error, 'fatal');
    }
  }

  get isEmpty(): boolean {
    return this.segments.length === 0;
  }

  /** True once the frame is on disk; false if it would pass `maxBytes`. */
  append(frame: Buffer): Promise<boolean> {
    return this.#turns.take(async () => {
      const last = this.segments.at(-1);
      const fitsLast = last?.isGrowing && last.bytes + frame.length <= this.segmentBytes;
      const added = frame.length + (fitsLast ? 0 : SEGMENT_HEADER.length);
      if (this.bytes + added > this.settings.maxBytes) return false;
      if (fitsLast) await last.append(frame);
      else this.segments.push(await Segment.create(this.settings.path, (last?.number ?? 0) + 1, frame));
      this.bytes += added;
      return true;
    });
  }

  /** Whole frames, of up to `maxRecords` unless the first alone has more. Damage is set aside, and gives none. */
  front(maxRecords: number): Promise<Front> {
    return this.#turns.take(async () => {
      const [segment] = this.segments;
      const frames: Frame[] = [];
      let byteLength = 0;
      let count = 0;
      if (!segment) return { frames, byteLength };
      if (this.#readAhead.length === 0 && segment.position < segment.bytes) {
        this.#readAhead = await segment.read(segment.position);
      }
      for (const stretch of stretchesOf(this.#readAhead)) {
        if (stretch.kind === 'frame') {
          if (count > 0 && count + stretch.count > maxRecords) break;
          frames.push(stretch);
          count += stretch.count;
        } else if (stretch.kind !== 'header') {
          if (byteLength > 0) break;
          await this.#setAside(segment, this.#readAhead.subarray(0, stretch.byteLength));
          return { frames, byteLength: stretch.byteLength };
        }
        byteLength += stretch.byteLength;
      }
      return { frames, byteLength };
    });
  }

  remove({ byteLength }: Front): Promise<void> {
    return this.#turns.take(async () => {
      const [segment] = this.segments;
      if (!segment) return;
      if (segment.position + byteLength < segment.bytes) {
        await segment.advance(byteLength);
        this.#readAhead = this.#readAhead.subarray(byteLength);
        return;
      }
      await segment.remove();
      this.segments.shift();
      this.bytes -= segment.bytes;
      this.#readAhead = NOTHING;
    });
  }

  /** Reads the whole queue to say. */
  countRecords(): Promise<number> {
    return this.#turns.take(async () => {
      let count = 0;
      for (const segment of this.segments) {
        for (const stretch of stretchesOf(await segment.read(segment.position)))
          count += stretch.kind === 'frame' ? stretch.count : 0;
      }
      return count;
    });
  }

  /** Unlocks the folder, once no change is under way. */
  close(): Promise<void> {
    return this.#turns.take(this.unlock);
  }

  async #setAside(segment: Segment, damaged: Buffer): Promise<void> {
    const copy = await segment.setAside(damaged);
    const { path: file, position } = segment;
    const message =
      `${damaged.length} bytes of ${file}, from byte ${position}, are damaged, and the records in them ` +
      `cannot be forwarded. The bytes are kept in ${copy}. Check the disk.`;
    this.settings.logger.error({ code: 'spool-damaged', file, position, bytes: damaged.length, copy }, message);
  }
}

/** Bytes that do not start as any version's segment does are left to be found as damage. */
async function requireKnownVersion(segment: Segment): Promise<void> {
  const head = await segment.read(0, Math.min(segment.bytes, 2 * SEGMENT_HEADER.length));
  const version = Number(/^rxhub spool (\d+)\n/.exec(head.toString('latin1'))?.[1] ?? FORMAT_VERSION);
  if (version >= 1 && version <= FORMAT_VERSION) return;
  const problem = `${segment.path} has format ${version}, and this release reads 1 to ${FORMAT_VERSION}.`;
  const cure = 'Let the release that wrote it empty the folder, or use another path.';
  throw new RxhubError('spool-version', problem, { setting: 'path', cure });
}

function reportGaps(segments: readonly Segment[], logger: Logger): void {
  segments.forEach(({ number, path }, index) => {
    const missing = number - 1 - (segments[index - 1]?.number ?? number - 1);
    if (missing === 0) return;
    const message = `The queue lacks ${missing} of its files before ${path}, so their records cannot be forwarded.`;
    logger.error({ code: 'spool-damaged', file: path, missing }, message);
  });
}

/** Only the newest segment can have been in mid-write. What is cut off was never confirmed, so it will come again. */
async function repairTail(segment: Segment, logger: Logger): Promise<void> {
  const torn = [...stretchesOf(await segment.read(0))].find(({ kind }) => kind === 'torn');
  if (!torn) return;
  await segment.truncate(segment.bytes - torn.byteLength);
  const message = `Cut ${torn.byteLength} bytes of an unfinished write off the end of ${segment.path}.`;
  logger.warn({ code: 'spool-repaired', file: segment.path, bytes: torn.byteLength }, message);
}

function inUse(folder: string): RxhubError {
  const problem = `Another process or sink is using the queue in ${folder}.`;
  return new RxhubError('spool-in-use', problem, { setting: 'path', cure: 'Give each one a path of its own.' });
}

const FULL_CODES: readonly string[] = ['ENOSPC', 'EDQUOT', 'EFBIG'];

export function queueFull(path: string, maxBytes: number, outage: string | undefined): RxhubError {
  const why = outage === undefined ? '' : ` The sink behind it is failing: ${outage}`;
  const problem = `The queue in ${path} has no room within ${maxBytes} bytes, so records wait.${why}`;
  const cure = 'Mend that sink, or raise storeAndForward.maxBytes.';
  return new RxhubError('spool-full', problem, { kind: 'weather', setting: 'maxBytes', cure });
}

/** A full disk passes. What any other failure means depends on when it comes. */
export function diskFailure(path: string, cause: unknown, otherwise: FailureKind): RxhubError {
  if (cause instanceof RxhubError) return cause;
  if (FULL_CODES.some((code) => hasCode(cause, code))) {
    const problem = `The disk under ${path} is full, so records wait (${messageOf(cause)}).`;
    return new RxhubError('spool-full', problem, { kind: 'weather', setting: 'path', cure: 'Free some space.', cause });
  }
  const problem = `Cannot use the queue in ${path} (${messageOf(cause)}).`;
  const cure = 'Check that the path is a folder on a sound local disk, and its permissions.';
  return new RxhubError('spool-unusable', problem, { kind: otherwise, setting: 'path', cure, cause });
}
