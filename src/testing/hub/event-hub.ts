import { Partition, type Retained } from './partition.js';
import { Refusal } from './refusal.js';

const SLOTS = 32_767;
const BLOCK_BYTES = 12;
const MIX_ROTATIONS: readonly number[] = [4, 6, 8, 16, 19, 4];
const FINAL_ROTATIONS: readonly number[] = [14, 11, 25, 16, 4, 14, 24];

type Words = readonly [number, number, number];

export class EventHub {
  createdAtMs: number = Date.now();
  readonly partitions: Partition[] = [];
  private nextInRotation = 0;

  constructor(
    readonly name: string,
    partitionCount: number,
    readonly isGeoReplicated: boolean,
    private readonly retained: Retained,
  ) {
    this.addPartitions(partitionCount);
  }

  recreate(partitionCount: number): void {
    this.createdAtMs = Math.max(Date.now(), this.createdAtMs + 1);
    for (const partition of this.partitions.splice(0)) partition.ageOut(Infinity);
    this.nextInRotation = 0;
    this.addPartitions(partitionCount);
  }

  addPartitions(count: number): void {
    const { partitions, retained } = this;
    const prefix = this.isGeoReplicated ? '1:0:' : '';
    for (let n = 0; n < count; n++) partitions.push(new Partition(String(partitions.length), prefix, retained));
  }

  partition(id: string): Partition {
    const partition = this.partitions[Number(id)];
    if (partition?.id === id) return partition;
    const range = `It should be between 0 and ${this.partitions.length - 1}.`;
    throw new Refusal('com.microsoft:argument-out-of-range', `The specified partition '${id}' is invalid. ${range}`);
  }

  route(partitionKey: string | undefined): Partition {
    const count = this.partitions.length;
    return this.partition(String(partitionKey ? partitionIndexOf(partitionKey, count) : this.nextInRotation++ % count));
  }
}

/** Where the service puts a key. Written apart from the client's rule, so that each checks the other. */
function partitionIndexOf(key: string, partitionCount: number): number {
  const ascii = key.replace(/[\u0080-\uffff]/g, '?').toUpperCase();
  const slot = lookup3(Buffer.from(ascii, 'latin1')) % SLOTS;
  const width = Math.floor(SLOTS / partitionCount);
  const widerPartitions = SLOTS % partitionCount;
  const isInWider = slot < widerPartitions * (width + 1);
  return Math.floor(isInWider ? slot / (width + 1) : (slot - widerPartitions) / width);
}

/** Bob Jenkins' hash of at least one byte, its two result words XORed. */
function lookup3(bytes: Buffer): number {
  const padded = Buffer.concat([bytes], Math.ceil(bytes.length / BLOCK_BYTES) * BLOCK_BYTES);
  const seed = 0xdeadbeef + bytes.length;
  let words: Words = [seed, seed, seed];
  for (let at = 0; at < padded.length; at += BLOCK_BYTES) {
    const [a, b, c]: Words = at === 0 ? words : MIX_ROTATIONS.reduce(mix, words);
    words = [a + padded.readInt32LE(at), b + padded.readInt32LE(at + 4), c + padded.readInt32LE(at + 8)];
  }
  // Seven steps leave the words one place on from where they began.
  const [b, c] = FINAL_ROTATIONS.reduce(finish, words);
  return (b ^ c) >>> 0;
}

// Each step does the same to the words in their next order, so it hands them on rotated.
function mix([a, b, c]: Words, bits: number): Words {
  return [b, (c + b) | 0, (a - c) ^ rotateLeft(c, bits)];
}

function finish([a, b, c]: Words, bits: number): Words {
  return [b, ((c ^ b) - rotateLeft(b, bits)) | 0, a];
}

function rotateLeft(word: number, bits: number): number {
  return (word << bits) | (word >>> (32 - bits));
}
