import { closeSync, existsSync, fstatSync, openSync, readSync } from 'node:fs';
import { join } from 'node:path';

/** Where these fields of a record batch begin. */
export const BATCH = {
  length: 8,
  counted: 12,
  version: 16,
  crc: 17,
  attributes: 21,
  lastIndex: 23,
  firstTime: 27,
  lastTime: 35,
  producer: 43,
  count: 57,
  records: 61,
};

/**
 * Follows one partition in the broker's own files. A client would cost the broker and the stage more than the relay
 * costs them, and all share the cores. With one replica, what is in the log is delivered.
 */
export class KafkaLog {
  #folder;
  #partitionId;
  #segments = [];
  #position = 0;
  #end = 0;
  #untaken = [];
  #header = Buffer.alloc(BATCH.records);

  constructor(dataFolder, topic, partitionId) {
    this.#folder = join(dataFolder, `${topic}-${partitionId}`);
    this.#partitionId = partitionId;
  }

  /** How many records it has ever stored. */
  count() {
    do this.#noteBatches();
    while (this.#openNextSegment());
    return this.#end;
  }

  /** The events since the last call. */
  *take() {
    this.count();
    for (const { file, position, size } of this.#untaken.splice(0)) {
      const batch = Buffer.allocUnsafe(size);
      readSync(file, batch, 0, size, position);
      yield* eventsOf(batch, this.#partitionId);
    }
  }

  close() {
    for (const { file } of this.#segments.splice(0)) closeSync(file);
  }

  #noteBatches() {
    const file = this.#segments.at(-1)?.file;
    const fileSize = file === undefined ? 0 : fstatSync(file).size;
    while (this.#position + BATCH.records <= fileSize) {
      readSync(file, this.#header, 0, BATCH.records, this.#position);
      const size = BATCH.counted + this.#header.readInt32BE(BATCH.length);
      if (this.#position + size > fileSize) return;
      this.#untaken.push({ file, position: this.#position, size });
      this.#position += size;
      this.#end += this.#header.readInt32BE(BATCH.count);
    }
  }

  /** A segment is named for its first offset. */
  #openNextSegment() {
    const path = join(this.#folder, `${String(this.#end).padStart(20, '0')}.log`);
    if (path === this.#segments.at(-1)?.path || !existsSync(path)) return false;
    this.#segments.push({ path, file: openSync(path, 'r') });
    this.#position = 0;
    return true;
  }
}

function eventsOf(batch, partitionId) {
  if (batch.readInt16BE(BATCH.attributes) & 0b111) throw new Error('A relay compressed its output.');
  let at = BATCH.records;
  const varint = () => {
    let zigzag = 0;
    for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = batch[at++];
      zigzag += (byte & 0x7f) * scale;
    }
    return zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
  };
  /** Returns where the next field begins, and moves past it. */
  const field = () => {
    const length = Math.max(0, varint());
    at += length;
    return at - length;
  };
  const events = [];
  while (at < batch.length) {
    const end = varint() + at;
    // Its attributes, and the differences of its time and its offset.
    at++;
    varint();
    varint();
    const partitionKey = batch.toString('utf8', field(), at);
    events.push({ body: batch.subarray(field(), at), partitionKey, partitionId });
    at = end;
  }
  return events;
}
