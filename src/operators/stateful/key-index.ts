import { Arena } from './arena.js';

/** Keys are users' data, so whoever sends them must not be able to choose ones that collide. */
const SEED = (Math.random() * 2 ** 32) | 0;
const MAX_LOAD = 2 / 3;

/** Gives each key a small integer from 1, its id, and keeps no object for either. */
export class KeyIndex {
  size: number = 0;
  /** UTF-16, since a key may hold half of a surrogate pair. */
  readonly keys: Arena = new Arena('utf16le');
  /** A hash table with linear probing. A slot is an id, or 0, and then its key's hash: one read from memory finds both. */
  #slots: Int32Array = new Int32Array(32);
  readonly #freeIds: number[] = [];

  find(key: string): number | undefined {
    const slots = this.#slots;
    const hash = hashOf(key);
    for (let at = homeOf(hash, slots); slots[at] !== 0; at = after(at, slots)) {
      if (slots[at + 1] === hash && this.keys.equals(slots[at] as number, key)) return slots[at];
    }
    return undefined;
  }

  /** For a key that it does not have. */
  add(key: string): number {
    if (2 * ++this.size > this.#slots.length * MAX_LOAD) this.#grow();
    const id = this.#freeIds.pop() ?? this.size;
    this.keys.write(id, key);
    place(id, hashOf(key), this.#slots);
    return id;
  }

  remove(id: number, key: string): void {
    const slots = this.#slots;
    const mask = slots.length - 1;
    let hole = homeOf(hashOf(key), slots);
    while (slots[hole] !== id) hole = after(hole, slots);
    // Those that had to pass the hole move up, or a search for them would end there.
    for (let at = after(hole, slots); slots[at] !== 0; at = after(at, slots)) {
      const hash = slots[at + 1] as number;
      if (((at - homeOf(hash, slots)) & mask) < ((at - hole) & mask)) continue;
      slots[hole] = slots[at] as number;
      slots[hole + 1] = hash;
      hole = at;
    }
    slots[hole] = 0;
    this.#freeIds.push(id);
    this.keys.delete(id);
    this.size--;
  }

  #grow(): void {
    const former = this.#slots;
    const slots = new Int32Array(2 * former.length);
    for (let at = 0; at < former.length; at += 2) {
      if (former[at] !== 0) place(former[at] as number, former[at + 1] as number, slots);
    }
    this.#slots = slots;
  }
}

function place(id: number, hash: number, slots: Int32Array): void {
  let at = homeOf(hash, slots);
  while (slots[at] !== 0) at = after(at, slots);
  slots[at] = id;
  slots[at + 1] = hash;
}

function homeOf(hash: number, slots: Int32Array): number {
  return (hash << 1) & (slots.length - 1);
}

function after(at: number, slots: Int32Array): number {
  return (at + 2) & (slots.length - 1);
}

function hashOf(key: string): number {
  let hash = SEED;
  for (let at = 0; at < key.length; at++) {
    hash = Math.imul(hash ^ key.charCodeAt(at), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return hash;
}
