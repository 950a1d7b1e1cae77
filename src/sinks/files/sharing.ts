// How the sinks of one thread share a file, as sources that have the same dead letters do.
import { Turns } from '../../support/turns.js';

export interface Share<T> {
  readonly value: T;
  release(): Promise<void>;
}

interface Use<T> {
  readonly turns: Turns;
  users: number;
  value?: T | undefined;
}

/** Things that the first user of a key opens, and the last one closes. */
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
