import { resolve } from 'node:path';
import { z } from 'zod';
import { DEFAULT_LIMITS } from '../engine/sending/batch.js';
import type { Sink } from '../engine/sending/sink.js';
import type { Delivery } from '../engine/tracking/delivery.js';
import { type EncodingOptions, encodingShape, writingOptionsOf } from '../records/encodings/options.js';
import { createStreamEncoder } from '../records/encodings/stream-encoder.js';
import { hasCode, messageOf, RxhubError } from '../support/errors.js';
import { currentHost, ownPath, replaceable, rerunPath } from '../support/host.js';
import { parseOptions } from '../support/options.js';
import { BorrowedPath, type Output, reclaiming } from './files/borrowed-path.js';
import { oneAtATime } from './files/one-at-a-time.js';
import { OutputPath, statIfThere } from './files/output-path.js';
import { printTo, STDERR, STDOUT } from './to-stdout.js';

const schema = z.strictObject({ path: z.string().min(1), ...encodingShape });
const PASSING_CODES: readonly string[] = ['ENOSPC', 'EDQUOT', 'EIO', 'EMFILE', 'ENFILE', 'EBUSY', 'EAGAIN', 'ESTALE'];

/**
 * Appends records to a file, by default one to a line. Its name means what it does to `fromFile`. A batch is on disk
 * before it is confirmed, and what a crash left half written is moved aside at the next start. A full disk is retried.
 * A second process that would write the file is refused, and so is a file that holds another format.
 */
export function toFile(path: string, options: EncodingOptions = {}): Sink {
  return replaceable('toFile', fileSink, path, options);
}

function fileSink(path: string, options: EncodingOptions): Sink {
  const { path: given, ...encoding } = parseOptions('toFile', schema, { ...options, path });
  const absolute = resolve(given);
  const destination = { system: 'file', name: given };
  // Opened by its path, a socket could not be written, and a file would be overwritten by the process's own prints.
  const stream = [STDOUT, STDERR].find((standard) => standard.isAt(absolute));
  if (stream) return { destination, ...printTo(stream, encoding) };
  const own = ownPath(absolute);
  let output: Promise<Output> | undefined;

  async function prepare(isPrivate: boolean): Promise<Output> {
    const named = writingOptionsOf(absolute, encoding);
    // Dead letters differ in their fields, so a table would refuse some, and `replay` reads only JSON.
    const encoder = await createStreamEncoder(isPrivate ? { ...named, encoding: encoding.encoding } : named);
    const at = (file: string): Output => new OutputPath(file, encoder, isPrivate);
    const { rerun, logger } = currentHost() ?? {};
    const isShared = (own !== absolute || rerun) && (await statIfThere(absolute))?.isCharacterDevice();
    if (isShared) return at(absolute);
    if (!rerun) return reclaiming(own, at(own));
    const apart = (): Output => {
      destination.name = rerunPath(given, rerun);
      const message = `Another process needs ${given}, so from here on this run writes to ${destination.name}.`;
      if (!isPrivate) logger?.warn({ type: 'ownFile', path: destination.name }, message);
      return at(rerunPath(absolute, rerun));
    };
    // Among the live run's dead letters, ours would be replayed twice.
    return isPrivate ? madeWhenNeeded(apart()) : new BorrowedPath(absolute, at(absolute), apart);
  }

  async function append(records: readonly Delivery<unknown>[], isPrivate = false): Promise<void> {
    output ??= prepare(isPrivate);
    try {
      await (await output).append(records);
    } catch (error) {
      throw error instanceof RxhubError ? error : unwritable(destination.name, error);
    }
  }

  return {
    destination,
    // Each batch costs a sync, and 1,000 small records are too few to pay for one.
    usualLimits: { ...DEFAULT_LIMITS, maxEvents: 5000 },
    ...oneAtATime(append),
    open: ({ isPrivate }) => append([], isPrivate),
    async close(): Promise<void> {
      const closing = output?.catch(() => undefined);
      output = undefined;
      await (await closing)?.close();
    },
  };
}

/** Each rerun has a file of its own, so empty ones would pile up. */
function madeWhenNeeded(output: Output): Output {
  return {
    append: async (records) => (records.length > 0 ? output.append(records) : undefined),
    close: () => output.close(),
  };
}

function unwritable(path: string, cause: unknown): RxhubError {
  const isPassing = PASSING_CODES.some((code) => hasCode(cause, code));
  return new RxhubError('file-unwritable', `Cannot write ${path} (${messageOf(cause)}).`, {
    kind: isPassing ? 'weather' : 'access',
    setting: 'path',
    cure: isPassing ? 'Check the disk and its free space.' : 'Check the path and its permissions.',
    cause,
  });
}
