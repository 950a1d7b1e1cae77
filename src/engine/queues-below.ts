// A source learns from its records which disk queues they go to. But a queue that an earlier run left full must show
// in its health and metrics before any record comes, so it is also told as it is subscribed to.
import { type MonoTypeOperatorFunction, Observable } from 'rxjs';
import type { QueueStatus } from './sending/sink.js';

let below: readonly QueueStatus[] = [];

/** Tells the sources above it that they feed these queues. */
export function feeding<T>(queues: readonly QueueStatus[]): MonoTypeOperatorFunction<T> {
  return (source) =>
    queues.length === 0
      ? source
      : new Observable((subscriber) => within([...below, ...queues], () => source.subscribe(subscriber)));
}

/** Runs a source's subscription. A pipeline that its callbacks subscribe to meanwhile has other sinks. */
export function withQueuesBelow<R>(subscribe: (queues: readonly QueueStatus[]) => R): R {
  const queues = below;
  return within([], () => subscribe(queues));
}

function within<R>(queues: readonly QueueStatus[], task: () => R): R {
  const outer = below;
  below = queues;
  try {
    return task();
  } finally {
    below = outer;
  }
}
