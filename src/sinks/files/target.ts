import type { Encodable, StreamEncoder } from '../../records/encodings/stream-encoder.js';
import { RxhubError } from '../../support/errors.js';
import { tryLockName, type Unlock } from './lock.js';

/** An open file, named pipe or device. */
export interface Target {
  /** Resolves once the records are wholly written. With none, it only makes sure that they could be. */
  append(records: readonly Encodable[], encoder: StreamEncoder): Promise<void>;
  close(): Promise<void>;
}

/** Makes this thread the only writer of what `key` stands for. */
export async function lockWriter(key: string, path: string): Promise<Unlock> {
  const unlock = await tryLockName(key);
  if (unlock) return unlock;
  throw new RxhubError('file-in-use', `Another process or thread is writing to ${path}.`, {
    setting: 'path',
    cure: 'Stop it, or give each a path of its own. Runs of one config each need their own stateFolder.',
  });
}
