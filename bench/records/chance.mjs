/** Scatters two 32-bit integers into one. */
export function mix(one, other) {
  let bits = Math.imul(one ^ 0x9e3779b9, 0x85ebca6b) + other;
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}

/** How often an optional member is there. A seed picks one of these for each. */
const FREQUENCIES = [0, 0.3, 0.7, 1];

/** The choices that make one record. Its values differ from those of the next, and its shape is mostly the seed's. */
export class Chance {
  #seed;
  #state;

  constructor(seed, variant) {
    this.#seed = seed;
    this.#state = mix(seed, variant);
  }

  below(limit) {
    this.#state = mix(this.#state, 1);
    return this.#state % limit;
  }

  pick(choices) {
    return choices[this.below(choices.length)];
  }

  /** From `least` to `most` results of `make`. */
  several(least, most, make) {
    return Array.from({ length: least + this.below(most - least + 1) }, (_, index) => make(index));
  }

  /** The last two groups are `ending`, if it is given. */
  guid(ending = `8${this.#hex(3)}-${this.#hex(6)}${this.#hex(6)}`) {
    return `${this.#hex(4)}${this.#hex(4)}-f${this.#hex(3)}-4${this.#hex(3)}-${ending}`;
  }

  address() {
    return this.below(4) ? `203.0.113.${this.below(255)}` : `2001:db8:${this.#hex(4)}::${this.#hex(3)}`;
  }

  /** Some of `members`: the seed says of each whether it is there never, sometimes or always. */
  someOf(members) {
    const isThere = ([name]) => this.below(100) < 100 * FREQUENCIES[this.#rankOf(name) % FREQUENCIES.length];
    return Object.fromEntries(Object.entries(members).filter(isThere));
  }

  /** `value`, with the members of all its objects in the seed's order. */
  arrange(value) {
    if (Array.isArray(value)) return value.map((element) => this.arrange(element));
    if (typeof value !== 'object' || value === null) return value;
    const members = Object.keys(value).map((name) => ({ name, rank: this.#rankOf(name) }));
    members.sort((one, other) => one.rank - other.rank);
    return Object.fromEntries(members.map(({ name }) => [name, this.arrange(value[name])]));
  }

  #hex(digits) {
    return this.below(16 ** digits)
      .toString(16)
      .padStart(digits, '0');
  }

  #rankOf(name) {
    let rank = this.#seed;
    for (let at = 0; at < name.length; at++) rank = mix(rank, name.charCodeAt(at));
    return rank;
  }
}
