import { expect, onTestFinished, test, vi } from 'vitest';
import { InnerSink } from '../../src/sinks/inner-sink.js';
import { record } from '../suites/sink-driver.js';

test('a sink that shows progress outlasts its timeout, and extends that of the outer send', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  async function send(_batch, { deadline }) {
    for (let part = 0; part < 5; part++) {
      await new Promise((resolve) => setTimeout(resolve, 600));
      deadline.extend();
    }
  }
  const [sent, extend] = [record('a'), vi.fn()];
  const context = { signal: new AbortController().signal, deadline: { extend } };
  await Promise.all([new InnerSink({ send }, { timeoutMs: 1000 }, {}).send([sent], context), vi.runAllTimersAsync()]);
  expect(sent.outcome).toBe('acked');
  expect(extend).toHaveBeenCalledTimes(5);
});
