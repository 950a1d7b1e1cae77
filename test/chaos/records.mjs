// Records are numbered from 0, and a record's number says all there is to know about it.
export const PARTITIONS = 6;
export const KEYS = 8;
export const RECORDS_PER_EVENT = 10;
/** Short, so that windows are always on their way when a fault strikes. */
export const WINDOW_MS = 200;

export const PARTITION_IDS = Array.from({ length: PARTITIONS }, (_, id) => id);

const eventOf = (n) => Math.floor(n / RECORDS_PER_EVENT);
export const keyOf = (n) => n % KEYS;
export const partitionOf = (n) => eventOf(n) % PARTITIONS;

export function bodyOf(partition, sequenceNumber) {
  const first = (sequenceNumber * PARTITIONS + partition) * RECORDS_PER_EVENT;
  const records = Array.from({ length: RECORDS_PER_EVENT }, (_, index) => first + index);
  return JSON.stringify({ records: records.map((n) => ({ n, key: keyOf(n) })) });
}

/** How many of the first `events` go to `partition`. */
export const shareOf = (events, partition) => Math.ceil((events - partition) / PARTITIONS);

/** A tenure is one replica's hold on one partition. The output names it, to tell who repeated what. */
export const toOutput = (content, tenure) => `${JSON.stringify(content)} ${tenure}`;

export function fromOutput(text) {
  const at = text.lastIndexOf(' ');
  return { content: JSON.parse(text.slice(0, at)), tenure: text.slice(at + 1) };
}
