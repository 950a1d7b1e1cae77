import { describe, expect, test } from 'vitest';
import { TimedReadings } from '../../bench/stage/readings.mjs';
import { Traffic } from '../../bench/stage/traffic.mjs';

const traffic = new Traffic({ kind: 'sign-ins', seed: 5, perMessage: 50, keys: 8, partitions: 4 });
const range = { first: 400, count: 400 };

/** What a correct relay delivers, made from the messages as any relay would. */
const delivered = (sent = range) =>
  traffic
    .messages(sent)
    .flat()
    .flatMap((message) => JSON.parse(message.toString()).records)
    .map((record) => ({ body: Buffer.from(JSON.stringify(record)), partitionId: record.resourceId }));

describe('the verifier', () => {
  const nextOfFirstKey = (events) => events.findIndex((event, at) => at && event.partitionId === events[0].partitionId);

  test('accepts a correct relay, however it interleaves source partitions', () => {
    expect(() => traffic.verify(range, delivered())).not.toThrow();
  });

  test('catches an event that does not carry its key, where events should', () => {
    const events = delivered().map((event) => ({ ...event, partitionKey: JSON.parse(event.body).resourceId }));
    traffic.verify(range, events, true);
    events[5].partitionKey = undefined;
    expect(() => traffic.verify(range, events, true)).toThrow('Record 405 has the wrong key.');
  });

  test.each([
    ['a lost record', (events) => events.splice(7, 1), 'Record 407 was lost.'],
    ['an empty output', (events) => events.splice(0), 'Record 400 was lost.'],
    ['a late repeat', (events) => events.push(events[3]), 'Record 403 was repeated.'],
    ['a repeat in place of a lost record', (events) => events.splice(9, 1, events[2]), 'Record 402 was repeated.'],
    ['an altered byte', (events) => events[5].body.fill('!', 2, 3), 'Record 405 was altered.'],
    ['a longer record', (events) => Object.assign(events[5], { body: Buffer.from(`${events[5].body} `) }), 'altered'],
    ['a cut record', (events) => Object.assign(events[5], { body: events[5].body.subarray(0, -1) }), 'was altered'],
    [
      'two records of a key that changed places',
      (events) => events.unshift(...events.splice(nextOfFirstKey(events), 1)),
      'Record 400 is out of order.',
    ],
    ['a key on two partitions', (events) => Object.assign(events[0], { partitionId: '9' }), 'is on two partitions'],
    ['a record of an earlier run', (events) => events.push(delivered({ first: 350, count: 50 }).at(-1)), 'not sent'],
    ['a foreign event', (events) => events.push({ body: Buffer.from('hello') }), 'not sent'],
  ])('catches %s', (_, damage, message) => {
    const events = delivered();
    damage(events);
    expect(() => traffic.verify(range, events)).toThrow(message);
  });
});

describe('the verifier of windows', () => {
  const readings = new TimedReadings({ keys: 8, partitions: 4, scale: 1 });
  const [first, second] = [0, 1].map((run) => ({ first: run * 2 * readings.unit, count: 2 * readings.unit }));

  /** What a correct relay has sent after two runs, folded from the messages as any relay would. */
  function closedWindows() {
    const windows = new Map();
    for (const { key, value, timestamp } of [first, second].flatMap((run) => readings.messages(run).flat())) {
      const start = timestamp - (timestamp % 60_000);
      const { count, watts } = windows.get(key + start) ?? { count: 0, watts: 0 };
      windows.set(key + start, { deviceId: key, start, count: count + 1, watts: watts + JSON.parse(value).watts });
    }
    return [...windows.values()]
      .sort((one, other) => one.start - other.start)
      .slice(0, -readings.devices)
      .map((total) => ({ partitionKey: total.deviceId, body: Buffer.from(JSON.stringify(total)) }));
  }

  test('accepts the windows that each run closes', () => {
    const events = closedWindows();
    readings.verify(first, events.splice(0, readings.outputCount(first)));
    readings.verify(second, events);
  });

  test.each([
    ['was lost', (events) => events.slice(1)],
    ['repeated', (events) => [...events, events[0]]],
    [
      'wrong',
      ([event, ...rest]) => [{ ...event, body: String(event.body).replace('"count":12', '"count":11') }, ...rest],
    ],
    ['wrong', ([event, ...rest]) => [{ ...event, partitionKey: undefined }, ...rest]],
  ])('refuses a window that is spoilt: %s', (message, spoil) => {
    const events = closedWindows().slice(readings.outputCount(first));
    expect(() => readings.verify(second, spoil(events))).toThrow(message);
  });
});
