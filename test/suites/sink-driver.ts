import { onTestFinished } from 'vitest';

/** A record that remembers how it was first settled: `outcome` is undefined, 'acked', or the reason for rejecting it. */
export function record(value, key = undefined, origin = {}) {
  const made = {
    value,
    key,
    origin: {
      hub: 'in',
      partitionId: '0',
      offset: '0',
      sequenceNumber: 0,
      enqueuedTime: new Date(0),
      partitionKey: undefined,
      properties: {},
      systemProperties: {},
      index: 0,
      id: 'localhost/in/0/0/0/0',
      ...origin,
    },
    outcome: undefined,
    ack: () => {
      made.outcome ??= 'acked';
    },
    reject: (reason) => {
      made.outcome ??= reason;
    },
  };
  return made;
}

/** One attempt to send the records that are not settled yet. */
export function attempt(sink, all, context = {}) {
  const records = all.filter(({ outcome }) => outcome === undefined);
  const batch = {
    key: records.every(({ key }) => key === records[0].key) ? records[0]?.key : undefined,
    records,
    values: records.map(({ value }) => value),
    count: records.length,
    ack: () => records.forEach((each) => void each.ack()),
    reject: (reason) => records.forEach((each) => void each.reject(reason)),
  };
  return sink.send(batch, { signal: new AbortController().signal, ...context });
}

/** Opens a sink, and closes it when the test ends. */
export async function opened(sink) {
  await sink.open?.({ signal: new AbortController().signal });
  onTestFinished(() => sink.close?.());
  return sink;
}
