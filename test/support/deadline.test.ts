import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { withDeadline } from '../../src/support/deadline.js';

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
