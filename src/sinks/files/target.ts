import type { Encodable, StreamEncoder } from '../../records/encodings/stream-encoder.js';
import { RxhubError } from '../../support/errors.js';
import { tryLockName, type Unlock } from '../../support/lock.js';
import { Turns } from '../../support/turns.js';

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
  const cure = 'Stop it, or give each a path of its own. Runs of one config each need their own stateFolder.';
  throw new RxhubError('file-in-use', `Another process or thread is writing to ${path}.`, { setting: 'path', cure });
}

export interface Share<T> {
  readonly value: T;
  release(): Promise<void>;
}

interface Use<T> {
  readonly turns: Turns;
  users: number;
  value?: T | undefined;
}

/** How the sinks of one thread share a file: the first user of a key opens it, and the last one closes it. */
export class Pool<T extends { close(): Promise<void> }> {
  readonly #uses: Map<string, Use<T>> = new Map();

  async share(key: string, open: () => Promise<T>): Promise<Share<T>> {
    const use = this.#uses.get(key) ?? { turns: new Turns(), users: 0 };
    this.#uses.set(key, use);
    use.users++;
    const release = (): Promise<void> => use.turns.take(() => this.#leave(key, use));
    try {
      return { value: await use.turns.take(async () => (use.value ??= await open())), release };
    } catch (error) {
      await release();
      throw error;
    }
  }

  async #leave(key: string, use: Use<T>): Promise<void> {
    if (--use.users > 0) return;
    const { value } = use;
    use.value = undefined;
    try {
      await value?.close();
    } finally {
      if (use.users === 0) this.#uses.delete(key);
    }
  }
}
