import { lastValueFrom, toArray } from 'rxjs';
import { expect, onTestFinished, test, vi } from 'vitest';
import {
  batchWindow,
  fromValues,
  groupByKey,
  RxhubError,
  routeTo,
  sendBatches,
  storeAndForward,
  toEventHubs,
} from '../../src/index.js';
import { startLocalHub, toMemory } from '../../src/testing/index.js';
import { collect, range, recordingLogger } from '../helpers/pipeline.js';
import { attempt, opened, record } from '../suites/sink-driver.js';

const weather = () => Object.assign(new Error('down'), { retryable: true });
const isEven = (n) => n % 2 === 0;
const records = (...values) => values.map((value) => record(value));
const outcomes = (all) => all.map(({ outcome }) => outcome);

/** `before` runs first in each send, and may throw or settle records. */
function collector(before = (_batch, _context) => {}) {
  const sink = {
    got: [],
    open: vi.fn(async () => {}),
    close: vi.fn(async () => {}),
    async send(batch, context) {
      await before(batch, context);
      sink.got.push(...batch.values);
    },
  };
  return sink;
}

const failingOnce = (error = weather()) => collector(vi.fn().mockRejectedValueOnce(error));

test('sends each record to the first route that matches', async () => {
  const [small, even, rest] = [collector(), collector(), collector()];
  const router = await opened(
    routeTo([{ when: (n) => n < 2, sink: small }, { when: isEven, sink: even }, { sink: rest }]),
  );
  await attempt(router, records(0, 1, 2, 3, 4));
  expect([small.got, even.got, rest.got]).toEqual([[0, 1], [2, 4], [3]]);
});

test('fans out to all that match, and once to a sink that two routes name', async () => {
  const [some, all] = [collector(), collector()];
  const routes = [{ sink: all }, { when: isEven, sink: some }, { when: (n) => n < 2, sink: some }];
  await attempt(await opened(routeTo(routes, { match: 'all' })), records(0, 1, 2, 3));
  expect([all.got, some.got]).toEqual([
    [0, 1, 2, 3],
    [0, 1, 2],
  ]);
  expect(some.open).toHaveBeenCalledOnce();
});

test('rejects a record that matches no route, and shows conditions its key and origin', async () => {
  const sink = collector();
  const when = (_value, { key, origin }) => key === 'k' && origin.hub === 'in';
  const all = [record(1, 'k'), record(2, 'other')];
  await attempt(await opened(routeTo([{ when, sink }])), all);
  expect(sink.got).toEqual([1]);
  expect(outcomes(all)).toEqual(['acked', 'No route matches it.']);
});

test('retries only the branch that failed, and asks each condition once', async () => {
  const [steady, flaky] = [collector(), failingOnce()];
  const when = vi.fn(isEven);
  const router = await opened(routeTo([{ sink: steady }, { when, sink: flaky }], { match: 'all' }));
  const all = records(0, 1, 2);
  await expect(attempt(router, all)).rejects.toMatchObject({ retryable: true });
  expect(outcomes(all)).toEqual([undefined, 'acked', undefined]);
  await attempt(router, all);
  expect([steady.got, flaky.got]).toEqual([
    [0, 1, 2],
    [0, 2],
  ]);
  expect(when).toHaveBeenCalledTimes(3);
});

test('holds a record that one sink rejects until its other sinks have it', async () => {
  const picky = collector((batch) => batch.reject('not for me'));
  const flaky = failingOnce();
  const router = await opened(routeTo([{ sink: picky }, { sink: flaky }], { match: 'all' }));
  const all = records(7);
  await expect(attempt(router, all)).rejects.toThrow('down');
  expect(outcomes(all)).toEqual([undefined]);
  await attempt(router, all);
  expect([flaky.got, outcomes(all)]).toEqual([[7], ['not for me']]);
});

test('throws a bug at once, though another branch hangs, and throttling before other weather', async () => {
  const bug = new TypeError('a bug');
  const hanging = collector(() => new Promise(() => {}));
  const both = (...sinks) =>
    opened(
      routeTo(
        sinks.map((sink) => ({ sink })),
        { match: 'all' },
      ),
    );
  await expect(attempt(await both(hanging, failingOnce(bug)), records(1))).rejects.toMatchObject({ cause: bug });
  const busy = new RxhubError('server-busy', 'Busy.', { kind: 'throttled' });
  await expect(attempt(await both(failingOnce(), failingOnce(busy)), records(1))).rejects.toBe(busy);
});

test('opens again only what failed to open, and closes everything whichever fails', async () => {
  const [first, second] = [collector(), collector()];
  second.open.mockRejectedValueOnce(weather());
  first.close.mockRejectedValueOnce(new Error('stuck'));
  const router = routeTo([{ when: isEven, sink: first }, { sink: second }]);
  const context = { signal: new AbortController().signal };
  await expect(router.open(context)).rejects.toThrow('down');
  await router.open(context);
  await expect(router.close()).rejects.toThrow('stuck');
  expect([first.open, second.open, second.close].map(({ mock }) => mock.calls.length)).toEqual([1, 2, 1]);
});

test('keeps the order of each key in each hub, through throttling of one', async () => {
  const hub = await startLocalHub({ hubs: { all: 4, even: 2 } });
  onTestFinished(() => hub.close());
  hub.faults.throttle({ hub: 'even', every: 3, times: 5 });
  const to = (eventHub, routing) => toEventHubs({ connectionString: hub.connectionString, eventHub, routing });
  const values = Array.from({ length: 5000 }, (_, n) => n);
  const logger = { debug() {}, info() {}, warn() {}, error() {} };
  const router = routeTo([{ sink: to('all', 'client') }, { when: isEven, sink: to('even', 'service') }], {
    match: 'all',
  });
  await lastValueFrom(
    fromValues(values, { logger }).pipe(
      groupByKey((n) => n % 15),
      sendBatches(router, { retry: { initialDelayMs: 1 } }),
      toArray(),
    ),
  );
  const byKey = (numbers) => numbers.toSorted((a, b) => (a % 15) - (b % 15));
  const stored = (name) => byKey(hub.events(name).map(({ body }) => Number(body)));
  expect(hub.stats().rejectedSends).toBeGreaterThan(0);
  expect(stored('all')).toEqual(byKey(values));
  expect(stored('even')).toEqual(byKey(values.filter(isEven)));
});

test('shows the queues behind it', () => {
  const queued = ['a', 'b'].map((path) => storeAndForward(collector(), { path }));
  const router = routeTo([...queued, collector()].map((sink) => ({ when: isEven, sink })));
  expect(router.queues.map(({ destination }) => destination)).toEqual(queued.map(({ destination }) => destination));
});

test('a condition that throws costs one record, and its dead letter names who refused it', async () => {
  const picky = { ...collector((batch) => batch.reject('no')), destination: { system: 'test', name: 'picky' } };
  const [kept, deadLetter] = [collector(), toMemory()];
  const router = routeTo([{ when: (value) => value.to.length > 0, sink: picky }, { sink: kept }]);
  await collect(
    fromValues([{}, { to: 'x' }, { to: '' }], { deadLetter, logger: recordingLogger() }).pipe(sendBatches(router)),
  );
  expect(kept.got).toEqual([{ to: '' }]);
  expect(deadLetter.values.map(({ rejectedBy }) => rejectedBy)).toEqual(['routeTo', 'sink picky']);
});

test('refuses routes that cannot work', async () => {
  const sink = collector();
  expect(() => routeTo([])).toThrow(/routes/);
  expect(() => routeTo([{ when: '$.a', sink }])).toThrow(/routes\.0\.when/);
  expect(() => routeTo([{ sink: {} }])).toThrow(/routes\.0\.sink/);
  expect(() => routeTo([{ sink }, { sink: collector() }])).toThrow(/match: 'all'/);
  await expect(attempt(routeTo([{ when: async () => false, sink }]), records(1))).rejects.toThrow(/promise/);
});

test('keeps the lanes of each sink, and joins what waits in one within the caps', async () => {
  const sendsAtOnce = { single: [0], keyed: [0] };
  const counting = (name) =>
    collector(async ({ count }) => {
      const counts = sendsAtOnce[name];
      expect(count).toBeLessThanOrEqual(20);
      counts.push(counts.at(-1) + 1);
      await new Promise(setImmediate);
      counts.push(counts.at(-1) - 1);
    });
  const single = Object.assign(counting('single'), { laneOf: () => '' });
  const router = routeTo([{ sink: single }, { sink: counting('keyed') }], { match: 'all' });
  const steps = [groupByKey((n) => n % 100), batchWindow({ maxEvents: 20 }), sendBatches(router)];
  await collect(fromValues(range(500)).pipe(...steps));
  expect(single.got.toSorted((a, b) => (a % 100) - (b % 100))).toEqual(
    range(500).toSorted((a, b) => (a % 100) - (b % 100)),
  );
  expect(Math.max(...sendsAtOnce.single)).toBe(1);
  expect(sendsAtOnce.single.length / 2).toBeLessThan(50);
  expect(Math.max(...sendsAtOnce.keyed)).toBeGreaterThan(10);
});

test('a router behind a router retries only the sink that failed', async () => {
  let failures = 0;
  const [healthy, when] = [collector(), vi.fn(() => true)];
  const flaky = collector(() => (failures++ < 3 ? Promise.reject(weather()) : undefined));
  const inner = routeTo([{ when, sink: healthy }, { sink: flaky }], { match: 'all' });
  await collect(fromValues([1]).pipe(sendBatches(routeTo([{ sink: inner }]), { retry: { initialDelayMs: 1 } })));
  expect([healthy.got, flaky.got, when.mock.calls.length]).toEqual([[1], [1], 1]);
});

test('a batch that waits its turn in a lane that is moving does not time out', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const single = Object.assign(
    collector(() => new Promise((resolve) => setTimeout(resolve, 200))),
    { laneOf: () => '' },
  );
  const router = routeTo([{ sink: single }, { sink: collector() }], { match: 'all' });
  const steps = [groupByKey(String), batchWindow({ maxEvents: 1 }), sendBatches(router, { timeoutMs: 500 })];
  const receipts = collect(fromValues(range(20)).pipe(...steps));
  await vi.advanceTimersByTimeAsync(5000);
  expect((await receipts).map(({ attempts }) => attempts)).toEqual(Array(20).fill(1));
  expect(single.got).toEqual(range(20));
});
