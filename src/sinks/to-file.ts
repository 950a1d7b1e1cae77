import { resolve } from 'node:path';
import { z } from 'zod';
import type { Delivery } from '../core/delivery.js';
import { hasCode, messageOf, RxhubError } from '../core/errors.js';
import { ownPath } from '../core/host.js';
import { parseOptions } from '../core/options.js';
import type { Sink } from '../core/sink.js';
import { type EncodingOptions, encodingShape } from '../records/encodings/options.js';
import { createStreamEncoder } from '../records/encodings/stream-encoder.js';
import { AppendFile } from './files/append-file.js';
import { oneAtATime } from './files/one-at-a-time.js';

const schema = z.strictObject({ path: z.string().min(1), ...encodingShape });
const PASSING_CODES: readonly string[] = ['ENOSPC', 'EDQUOT', 'EIO', 'EMFILE', 'ENFILE', 'EBUSY', 'EAGAIN', 'ESTALE'];

/**
 * Appends records to a file, by default one to a line. A batch is on disk before it is confirmed, and what a crash
 * left half written is removed at the next start. A full disk is retried. One process may write a file at a time.
 */
export function toFile(path: string, options: EncodingOptions = {}): Sink {
  const { path: given, ...encoding } = parseOptions('toFile', schema, { ...options, path });
  const absolute = ownPath(resolve(given));
  let file: Promise<AppendFile> | undefined;

  async function append(records: readonly Delivery<unknown>[]): Promise<void> {
    file ??= createStreamEncoder(encoding).then((encoder) => new AppendFile(absolute, encoder, encoding));
    try {
      await (await file).append(records);
    } catch (error) {
      throw error instanceof RxhubError ? error : unwritable(given, error);
    }
  }

  return {
    destination: { system: 'file', name: given },
    ...oneAtATime(append),
    open: () => append([]),
    async close(): Promise<void> {
      const closing = file?.catch(() => undefined);
      file = undefined;
      await (await closing)?.close();
    },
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
