import { Arena, withRoom } from './arena.js';

/** Keys are users' data, so whoever sends them must not be able to choose ones that collide. */
const SEED = (Math.random() * 2 ** 32) | 0;

/** Gives each key a small integer from 1, its id, and keeps no object for either. */
export class KeyIndex {
  size: number = 0;
  /** UTF-16, since a key may hold half of a surrogate pair. */
  readonly keys: Arena = new Arena('utf16le');
  /** The first id of each bucket. */
  #buckets: Int32Array = new Int32Array(16);
  #hashes: Int32Array = new Int32Array(0);
  /** The next id of the same bucket, or the next that is free. */
  #next: Int32Array = new Int32Array(0);
  #firstFree: number = 0;

  find(key: string): number | undefined {
    const hash = hashOf(key);
    for (let id = this.#buckets[this.#bucketOf(hash)]; id; id = this.#next[id]) {
      if (this.#hashes[id] === hash && this.keys.equals(id, key)) return id;
    }
    return undefined;
  }

  /** For a key that it does not have. */
  add(key: string): number {
    if (++this.size > this.#buckets.length) this.#grow();
    const id = this.#firstFree || this.size;
    this.#firstFree &&= this.#next[id] as number;
    if (id >= this.#next.length) {
      this.#hashes = withRoom(this.#hashes, id);
      this.#next = withRoom(this.#next, id);
    }
    this.#hashes[id] = hashOf(key);
    this.keys.write(id, key);
    this.#link(id);
    return id;
  }

  remove(id: number): void {
    const next = this.#next;
    const bucket = this.#bucketOf(this.#hashes[id] as number);
    let before = this.#buckets[bucket] as number;
    if (before === id) this.#buckets[bucket] = next[id] as number;
    else {
      while (next[before] !== id) before = next[before] as number;
      next[before] = next[id] as number;
    }
    next[id] = this.#firstFree;
    this.#firstFree = id;
    this.keys.delete(id);
    this.size--;
  }

  #bucketOf(hash: number): number {
    return hash & (this.#buckets.length - 1);
  }

  #link(id: number): void {
    const bucket = this.#bucketOf(this.#hashes[id] as number);
    this.#next[id] = this.#buckets[bucket] as number;
    this.#buckets[bucket] = id;
  }

  /** It has never held more than now, so no id is free. */
  #grow(): void {
    this.#buckets = new Int32Array(2 * this.#buckets.length);
    for (let id = 1; id < this.size; id++) this.#link(id);
  }
}

function hashOf(key: string): number {
  let hash = SEED;
  for (let at = 0; at < key.length; at++) {
    hash = Math.imul(hash ^ key.charCodeAt(at), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return hash;
}
