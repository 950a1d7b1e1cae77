import { gzipSync } from 'node:zlib';
import { BehaviorSubject, EMPTY, lastValueFrom, Subject, take, tap, throwError } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import {
  decode,
  fromEventHubs,
  fromValues,
  memoryCheckpoints,
  sendBatches,
  splitRecords,
  toEventHubs,
} from '../../src/index.js';
import { ENCODINGS } from '../../src/records/encodings/options.js';
import { BUILT_IN } from '../../src/records/split/rules.js';
import { fromEvents, startLocalHub } from '../../src/testing/index.js';
import { collect } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';
import { payloadCases } from '../records/payload-cases.js';
import { letterBox, quiet, runStep } from '../records/run-step.js';

const ndjsonOf = (texts) => texts.map((text) => `${text}\n`).join('');

describe('bodies as they really arrive', () => {
  it.each(payloadCases)('$name', async ({ body, ndjson, rejected, repaired }) => {
    const { texts, letters, counts, bufferedBytes } = await runStep([body], splitRecords(['azure_records']));
    expect(ndjsonOf(texts)).toBe(ndjson);
    expect(letters.map(({ bytes }) => bytes.length > 0 && body.includes(bytes))).toEqual(Array(rejected).fill(true));
    const dropped = texts.length + rejected === 0 ? 1 : 0;
    expect(counts).toMatchObject({ made: texts.length + rejected + dropped, dropped, rejected, repaired, inFlight: 0 });
    expect(bufferedBytes).toBe(0);
  });

  it('go from hub to hub, and the checkpoint passes them all', async () => {
    const hub = await startLocalHub({ hubs: { in: 1, out: 1 } });
    onTestFinished(() => hub.close());
    hub.publish('in', [...payloadCases.map(({ body }) => body), '']);
    const { connectionString } = hub;
    const deadLetter = letterBox();
    const options = { connectionString, eventHub: 'in', startPosition: 'earliest', stopWhenCaughtUp: true, deadLetter };
    const source = fromEventHubs({ ...options, checkpoints: memoryCheckpoints(), logger: quiet });
    const sink = toEventHubs({ connectionString, eventHub: 'out', partitionId: '0' });
    const relay = () => lastValueFrom(source.pipe(splitRecords(), sendBatches(sink)), { defaultValue: undefined });

    await relay();
    expect(payloadCases).toHaveLength(25);
    expect(ndjsonOf(hub.events('out').map(({ body }) => body))).toBe(payloadCases.map(({ ndjson }) => ndjson).join(''));
    const rejectedNames = deadLetter.letters.map(({ origin }) => payloadCases[origin.sequenceNumber].name);
    expect(rejectedNames.sort()).toEqual(
      payloadCases
        .filter(({ rejected }) => rejected)
        .map(({ name }) => name)
        .sort(),
    );

    await relay();
    expect(source.snapshot().counts.events).toBe(26);
  });
});

it.each([
  ...Object.keys(BUILT_IN).map((name) => [name, splitRecords([name])]),
  ...ENCODINGS.map((encoding) => [`decode as ${encoding}`, decode({ encoding })]),
])('an event with properties and no body is one empty record under %s', async (_name, step) => {
  const records = await collect(
    fromEvents([{ body: '', properties: { action: 'restart' } }], { onReject: 'report', logger: quiet }).pipe(
      step,
      tap((record) => record.ack()),
    ),
  );
  expect(records.map(({ value, origin }) => [value.text(), origin.properties])).toEqual([['', { action: 'restart' }]]);
});

describe('splitRecords', () => {
  it('numbers records and rejects by their place in the event', async () => {
    const { records, letters } = await runStep(['[{"a":0},{"a":bad},{"a":2}]'], splitRecords());
    expect(records.map(({ origin }) => origin.index)).toEqual([0, 2]);
    expect(letters.map(({ origin, bytes, reason }) => [origin.index, String(bytes), reason])).toEqual([
      [1, '{"a":bad}', 'The record is not valid JSON: a bare word at byte 14 of the body.'],
    ]);
  });

  it('keeps every byte of an event that no rule matches', async () => {
    const body = gzipSync('{ "a": 1 }');
    const { records } = await runStep([body], splitRecords(['json_array']));
    expect(records.map(({ value }) => value.bytes)).toEqual([body]);
  });

  it('takes plain values as their JSON, and rejects one that has none', async () => {
    const { texts, letters } = await runStep([{ records: [1, 2n] }, () => {}, [3]], splitRecords());
    expect([texts, letters.length]).toEqual([['1', '2', '3'], 1]);
  });

  it.each([
    ['inflates', gzipSync(`[${JSON.stringify('x'.repeat(2 ** 20))}]`)],
    ['makes of tiny records', JSON.stringify(Array(10_000).fill(0))],
  ])('stops the source with what it %s', async (_, body) => {
    const source = fromValues(Array(10).fill(body), { maxBufferBytes: 2 ** 20, logger: quiet });
    const subscription = source.pipe(splitRecords()).subscribe();
    onTestFinished(() => subscription.unsubscribe());
    await until(() => source.snapshot().partitions[0]?.state === 'waiting');
    expect(source.snapshot().counts.events).toBe(1);
  });

  it('stops in mid-event when it is unsubscribed', async () => {
    const source = fromValues(['[1,2,3]'], { logger: quiet });
    const last = await lastValueFrom(source.pipe(splitRecords(), take(2)));
    expect(last.value.text()).toBe('2');
    expect(source.snapshot().counts).toMatchObject({ delivered: 0, inFlight: 0 });
  });

  it('refuses a bad limit at once', () => {
    for (const rules of [['lines'], new Subject()]) {
      expect(() => splitRecords(rules, { maxEventBytes: 0 })).toThrow(/splitRecords: maxEventBytes/);
    }
  });
});

describe('rule sets given as an Observable', () => {
  it('change from the next event on, and are let go at the end', async () => {
    const rules = new BehaviorSubject(['json_array']);
    const { texts } = await runStep(
      ['[1,\n2]', '[3,\n4]'],
      splitRecords(rules),
      tap(() => rules.next(['lines'])),
    );
    expect(texts).toEqual(['1', '2', '[3,', '4]']);
    expect(rules.observed).toBe(false);
  });

  it('hold the source back until the first comes, and stay when the Observable completes', async () => {
    const rules = new Subject();
    const source = fromValues(['[1,2]']);
    const last = lastValueFrom(
      source.pipe(
        splitRecords(rules),
        tap((record) => record.ack()),
      ),
    );
    expect(source.snapshot().state).toBe('stopped');
    rules.next(['json_array']);
    rules.complete();
    expect((await last).value.text()).toBe('2');
  });

  it.each([
    [EMPTY, 'gave no rule sets'],
    [throwError(() => new Error('unreadable')), 'unreadable'],
    [new BehaviorSubject(['line']), 'did you mean lines?'],
  ])('fail the pipe when they fail (%#)', async (rules, message) => {
    await expect(runStep(['[1]'], splitRecords(rules))).rejects.toThrow(message);
  });
});
