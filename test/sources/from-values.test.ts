import { concat, merge, NEVER, of, range as rangeOf, retry, Subject, tap, throwError } from 'rxjs';
import { describe, expect, test } from 'vitest';
import { batchWindow, filterValue, fromValues, handle, sendBatches } from '../../src/index.js';
import { toMemory } from '../../src/testing/index.js';
import { collect, gate, range, recordingLogger, watch } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';

function endless() {
  const input = {
    pulled: 0,
    isClosed: false,
    *[Symbol.iterator]() {
      try {
        for (;;) yield Buffer.alloc(1000, input.pulled++);
      } finally {
        input.isClosed = true;
      }
    },
  };
  return input;
}

test('pulls an iterable only while the budget has room, and a drain delivers all that it pulled', async () => {
  const input = endless();
  const sink = gate();
  const drainOn = new Subject();
  const source = fromValues(input, { maxBufferBytes: 100_000, drainOn });
  const run = watch(source.pipe(sendBatches({ send: () => sink.opened })));
  await until(() => source.snapshot().partitions[0].state === 'waiting');
  expect(input.pulled).toBeLessThan(100);
  drainOn.next();
  sink.open();
  await until(() => run.isComplete);
  expect(source.snapshot().counts.delivered).toBe(input.pulled);
  expect(input.isClosed).toBe(true);
});

test('admits a value that is larger than the whole budget', async () => {
  const sink = toMemory();
  await collect(fromValues(['a'.repeat(5000), 'b'], { maxBufferBytes: 1 }).pipe(sendBatches(sink)));
  expect(sink.values.map(({ length }) => length)).toEqual([5000, 1]);
});

test.each([
  ['an iterable', endless],
  ['a synchronous Observable', () => rangeOf(0, Number.POSITIVE_INFINITY)],
])('stopAfterEvents ends %s that has no end', async (_case, input) => {
  const sink = toMemory();
  await collect(fromValues(input(), { stopAfterEvents: 2500 }).pipe(sendBatches(sink)));
  expect(sink.values).toHaveLength(2500);
});

test('delivers what came before the error of its input', async () => {
  const sink = toMemory();
  const input = concat(
    of(1, 2),
    throwError(() => new Error('upstream')),
  );
  await expect(collect(fromValues(input).pipe(sendBatches(sink)))).rejects.toThrow('upstream');
  expect(sink.values).toEqual([1, 2]);
});

test('completes, with nothing read, when the drain was asked for already', async () => {
  const input = endless();
  expect(await collect(fromValues(input, { drainOn: of(0) }).pipe(sendBatches(toMemory())))).toEqual([]);
  expect(input.pulled).toBe(0);
});

describe('an Observable that outruns the budget', () => {
  const flood = rangeOf(0, 1000);

  test('is an error, once what was accepted is delivered', async () => {
    const sink = toMemory();
    const source = fromValues(flood, { maxBufferBytes: 10_000 });
    await expect(collect(source.pipe(batchWindow(), sendBatches(sink)))).rejects.toMatchObject({
      code: 'buffer-overflow',
    });
    expect(sink.values.length).toBeGreaterThan(0);
    expect(source.snapshot().counts).toMatchObject({ made: sink.values.length, delivered: sink.values.length });
  });

  test('or has its excess dropped, counted and warned of', async () => {
    const logger = recordingLogger();
    const sink = toMemory();
    const source = fromValues(flood, { maxBufferBytes: 10_000, onOverflow: 'drop', logger });
    await collect(source.pipe(sendBatches(sink)));
    const delivered = sink.values.length;
    expect(delivered).toBeLessThan(100);
    expect(source.snapshot().counts).toMatchObject({ made: 1000, delivered, dropped: 1000 - delivered });
    expect(logger.lines.filter(({ level }) => level === 'warn')).toHaveLength(1);
  });

  test('has not, if each value is settled at once', async () => {
    const settled = fromValues(flood, { maxBufferBytes: 10_000 }).pipe(tap((delivery) => delivery.ack()));
    expect(await collect(settled)).toHaveLength(1000);
  });
});

describe('a rejection with no dead-letter sink', () => {
  const rejectAll = () => handle((delivery) => delivery.reject('not wanted'));

  test('is an error, once all the rest is delivered', async () => {
    const sink = toMemory();
    const rejectOdd = filterValue((n, delivery) => n % 2 === 0 || delivery.reject('odd'));
    const run = fromValues(range(3000), { logger: recordingLogger() }).pipe(
      rejectOdd,
      batchWindow(),
      sendBatches(sink),
    );
    await expect(collect(run)).rejects.toMatchObject({
      code: 'record-rejected',
      message: expect.stringMatching(/^1500 records .* event 1 in values.*deadLetter/),
    });
    expect(sink.values).toHaveLength(1500);
  });

  test("is only logged, as an error with its position, under onReject: 'report'", async () => {
    const logger = recordingLogger();
    await collect(fromValues(range(2), { logger, onReject: 'report' }).pipe(rejectAll()));
    const errors = logger.lines.filter(({ level }) => level === 'error');
    expect(errors).toMatchObject([{ sequenceNumber: 0, reason: 'not wanted' }, { sequenceNumber: 1 }]);
  });

  test("ends the run under onReject: 'halt'", async () => {
    const source = fromValues([1], { onReject: 'halt' });
    await expect(collect(source.pipe(rejectAll()))).rejects.toMatchObject({ code: 'record-rejected' });
    expect(source.snapshot().counts).toMatchObject({ rejected: 0, abandoned: 1 });
  });
});

test('retry() does not turn the failure of a run over a generator into a clean end', async () => {
  const run = fromValues(range(3).values()).pipe(
    sendBatches({ send: () => Promise.reject(new Error('bug')) }),
    retry(1),
  );
  await expect(collect(run)).rejects.toMatchObject({ code: 'input-spent' });
});

test('health follows the run', async () => {
  const drainOn = new Subject();
  const sink = gate();
  const source = fromValues(merge(of(1), NEVER), { drainOn });
  const statuses = [source.health().status];
  const run = watch(source.pipe(sendBatches({ send: () => sink.opened })));
  statuses.push(source.health().status);
  drainOn.next();
  statuses.push(source.health().status);
  sink.open();
  await until(() => run.isComplete);
  expect([...statuses, source.health().status]).toEqual(['stopped', 'healthy', 'draining', 'stopped']);
});
