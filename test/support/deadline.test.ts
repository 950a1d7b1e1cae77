import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Signalled, withDeadline } from '../../src/support/deadline.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** A task that never ends. */
function start(limit) {
  const wait = {};
  withDeadline(limit, (deadline) => new Promise(() => Object.assign(wait, { deadline }))).catch((error) => {
    wait.error = error;
  });
  return wait;
}

test('a task that ends in time leaves no timer', async () => {
  expect(await withDeadline({ ms: 100 }, () => 'done')).toBe('done');
  expect(vi.getTimerCount()).toBe(0);
});

test('a task that ignores its signal is not waited for', async () => {
  const wait = start({ ms: 100 });
  await vi.advanceTimersByTimeAsync(100);
  expect([wait.error.code, wait.error.retryable, wait.deadline.signal.reason]).toEqual(['timeout', true, wait.error]);
});

test('the caller can give up sooner', async () => {
  const caller = new AbortController();
  const wait = start({ ms: 100, signal: caller.signal });
  caller.abort('enough');
  await vi.advanceTimersByTimeAsync(0);
  expect([wait.error, wait.deadline.signal.aborted, vi.getTimerCount()]).toEqual(['enough', true, 0]);
});

test('the time stands still while it is suspended, and starts again when it is extended', async () => {
  const wait = start({ ms: 100, late: () => 'late' });
  wait.deadline.suspend();
  await vi.advanceTimersByTimeAsync(1050);
  wait.deadline.extend();
  await vi.advanceTimersByTimeAsync(99);
  expect(wait.error).toBeUndefined();
  await vi.advanceTimersByTimeAsync(1);
  expect(wait.error).toBe('late');
});

test('waits with one limit share a timer, and each ends just when it would alone', async () => {
  const action = fc.tuple(fc.constantFrom('start', 'start', 'finish', 'extend'), fc.nat(), fc.nat(70));
  const property = fc.asyncProperty(fc.array(action, { maxLength: 30 }), async (actions) => {
    const limit = { ms: 100 };
    const waits = [];
    for (const [what, which, pauseMs] of actions) {
      const wait = what === 'start' ? { wanted: Date.now() + limit.ms } : waits[which % waits.length];
      if (what === 'start') {
        const task = (deadline) => new Promise((finish) => Object.assign(wait, { deadline, finish }));
        withDeadline(limit, task).catch(() => Object.assign(wait, { failedAt: Date.now() }));
        waits.push(wait);
      } else if (wait?.wanted > Date.now()) {
        wait.wanted = what === 'extend' ? Date.now() + limit.ms : undefined;
        if (what === 'extend') wait.deadline.extend();
        else wait.finish();
      }
      await vi.advanceTimersByTimeAsync(pauseMs);
      expect(vi.getTimerCount()).toBe(Number(waits.some(({ wanted }) => wanted > Date.now())));
    }
    await vi.advanceTimersByTimeAsync(limit.ms);
    expect(waits.map(({ failedAt }) => failedAt)).toEqual(waits.map(({ wanted }) => wanted));
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test('a deadline tells its listeners when it passes, as its signal would', async () => {
  const wait = start({ ms: 10, late: () => 'late' });
  const { deadline } = wait;
  const [kept, removed] = [vi.fn(), vi.fn()];
  for (const listener of [kept, removed]) deadline.addEventListener('abort', listener);
  deadline.removeEventListener('abort', removed);
  deadline.throwIfAborted();
  await vi.advanceTimersByTimeAsync(10);
  expect([deadline.aborted, kept.mock.calls.length, removed.mock.calls.length]).toEqual([true, 1, 0]);
  expect(() => deadline.throwIfAborted()).toThrow('late');
});

test("a context's signal is found however it is wrapped, and a wrapper's own signal wins", () => {
  const { deadline } = start({ ms: 10 });
  const context = new Signalled(deadline);
  for (const wrapped of [{ ...context }, Object.create(context), new Proxy(context, {})]) {
    expect(wrapped.signal).toBe(deadline.signal);
  }
  const { signal } = new AbortController();
  expect(Signalled.cancellationOf({ ...context, signal })).toBe(signal);
});
