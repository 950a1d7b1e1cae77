import { sequenceNumberOf } from './records.mjs';

/**
 * For each time that a partition passed from one of `tenures` to the next: how many records both stored, and how many
 * they were allowed to. That is what the first had in flight, and what it stored in its last checkpoint interval. A
 * checkpoint counts only once its write has landed, so the interval is lengthened by the time that a write takes.
 *
 * A tenure has `partition`, `assignedAt`, samples of `inFlight`, its `checkpoints`, and the records that it `stored`.
 */
export function measureHandovers(tenures, intervalMs) {
  const busy = tenures.filter(({ stored }) => stored.length > 0);
  const writeMs = ninthDecile(busy.flatMap(writeTimes));
  const handovers = busy.flatMap((before, index) => {
    const after = busy.slice(index + 1).find(({ partition }) => partition === before.partition);
    return after ? measure(before, after, intervalMs + writeMs) : [];
  });
  return { writeMs, handovers };
}

function measure(before, after, windowMs) {
  const lastStoredAt = before.stored.reduce((last, { at }) => Math.max(last, at), 0);
  const from = Math.min(after.assignedAt, lastStoredAt) - windowMs;
  const isRecent = ({ at }) => at >= from;
  const inFlight = Math.max(0, ...before.inFlight.filter(isRecent).map(({ records }) => records));
  const storedAgain = new Set(after.stored.map(({ n }) => n));
  return {
    partition: before.partition,
    repeated: before.stored.filter(({ n }) => storedAgain.has(n)).length,
    allowed: inFlight + before.stored.filter(isRecent).length,
  };
}

/** From when the last record that a checkpoint covers was stored, to when the checkpoint was. */
function writeTimes({ checkpoints, stored }) {
  const storedAt = new Map();
  for (const { n, at } of stored)
    storedAt.set(sequenceNumberOf(n), Math.max(at, storedAt.get(sequenceNumberOf(n)) ?? 0));
  return checkpoints.flatMap(({ sequenceNumber, at }) =>
    storedAt.has(sequenceNumber) ? at - storedAt.get(sequenceNumber) : [],
  );
}

const ninthDecile = (values) => values.toSorted((one, other) => one - other)[Math.floor(values.length * 0.9)] ?? 0;
