/** Every choice of a run comes from here, so that its seed repeats it. */
export class Random {
  #state;

  constructor(seed) {
    this.#state = Math.imul(seed, 0x2545f491);
  }

  /** In [0, 1): a Weyl sequence through MurmurHash3's finaliser. */
  next() {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    let bits = this.#state;
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }

  between(least, most) {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  chance(probability) {
    return this.next() < probability;
  }

  pick(choices) {
    return choices[this.between(0, choices.length - 1)];
  }
}
