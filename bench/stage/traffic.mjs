import { Records } from '../records/index.mjs';

const WEIGHED_RECORDS = 2000;

/**
 * Records that are to be relayed as they are. With `perMessage` they travel in Azure's envelope, and are to be split
 * and keyed. Without it, each is an event with no key.
 */
export class Traffic {
  #records;
  #isSplit;

  constructor({ kind, seed, keys, perMessage, partitions }) {
    this.#records = new Records({ kind, seed, keys });
    this.#isSplit = perMessage !== undefined;
    this.unit = perMessage ?? 1;
    this.partitions = partitions;
    this.recordBytes = this.#records.lines(0, WEIGHED_RECORDS).length / WEIGHED_RECORDS - '\n'.length;
  }

  /** The messages that hold `count` records from `first` on, as a list for each partition. */
  messages({ first, count }) {
    const byPartition = Array.from({ length: this.partitions }, () => []);
    for (let number = first; number < first + count; number += this.unit) {
      const body = this.#isSplit ? this.#records.batch(number, this.unit) : this.#records.bytes(number);
      byPartition[this.#sourceOf(number)].push(body);
    }
    return byPartition;
  }

  outputCount({ count }) {
    return count;
  }

  /** The number of the message that `body` came in. */
  messageOf(body) {
    return Math.floor(this.#records.numberOf(body) / this.unit);
  }

  /**
   * Throws unless `events` are exactly the records of the range: each once and byte for byte, each key on one partition,
   * and in order for each source partition and key. The events of one partition must be given in its order.
   * With `isLabelled`, each must carry its record's key too.
   */
  verify({ first, count }, events, isLabelled = false) {
    const records = this.#records;
    const seen = new Uint8Array(count);
    const keys = new Map();
    for (const { body, partitionKey, partitionId } of events) {
      const number = records.numberOf(body);
      if (!(number >= first && number < first + count)) {
        throw new Error('A record arrived that was not sent in this run.');
      }
      if (!records.matches(number, body)) throw new Error(`Record ${number} was altered.`);
      if (seen[number - first]++) throw new Error(`Record ${number} was repeated.`);
      if (!this.#isSplit) continue;

      const [index, source] = [records.keyIndexOf(number), this.#sourceOf(number)];
      if (!keys.has(index)) keys.set(index, { name: records.keyOf(number), home: partitionId, latest: [] });
      const { name, home, latest } = keys.get(index);
      if (isLabelled && partitionKey !== name) throw new Error(`Record ${number} has the wrong key.`);
      if (partitionId !== home) throw new Error(`Key ${index} is on two partitions.`);
      if (latest[source] > number) throw new Error(`Record ${number} is out of order.`);
      latest[source] = number;
    }
    if (seen.includes(0)) throw new Error(`Record ${first + seen.indexOf(0)} was lost.`);
  }

  #sourceOf(number) {
    return Math.floor(number / this.unit) % this.partitions;
  }
}
