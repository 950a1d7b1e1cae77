const SEED = 0x9747b28c;
const MULTIPLIER = 0x5bd1e995;

/** The index of the partition to which Kafka's own producers send a key. */
export function kafkaPartitionOfKey(key: string, partitionCount: number): number {
  return (murmur2(Buffer.from(key)) & 0x7fffffff) % partitionCount;
}

function murmur2(bytes: Buffer): number {
  const tailBytes = bytes.length % 4;
  const tailAt = bytes.length - tailBytes;
  let hash = SEED ^ bytes.length;
  for (let at = 0; at < tailAt; at += 4) {
    const word = Math.imul(bytes.readInt32LE(at), MULTIPLIER);
    hash = Math.imul(hash, MULTIPLIER) ^ Math.imul(word ^ (word >>> 24), MULTIPLIER);
  }
  if (tailBytes > 0) hash = Math.imul(hash ^ bytes.readUIntLE(tailAt, tailBytes), MULTIPLIER);
  hash = Math.imul(hash ^ (hash >>> 13), MULTIPLIER);
  return hash ^ (hash >>> 15);
}
