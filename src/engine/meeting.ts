// How steps and their source meet at subscription.
import type { StatefulStep } from './state/timeline.js';
import type { Upstream } from './upstream.js';

/** How a step is told of a run that will feed it. One that has state says so. */
export type Meet = (upstream: Upstream) => StatefulStep | undefined;

/**
 * RxJS passes nothing up a pipe but the call to subscribe. That call is synchronous, so the steps that it has come
 * through are kept here for as long as it lasts.
 */
let below: readonly Meet[] = [];

/** Any source that `subscribe` reaches meets these steps, and those below them. */
export function subscribeAs<R>(steps: readonly Meet[], subscribe: () => R): R {
  return withBelow([...below, ...steps], subscribe);
}

/** For a source. What it subscribes to itself is another pipe, with other steps. */
export function withStepsBelow<R>(start: (steps: readonly Meet[]) => R): R {
  const steps = below;
  return withBelow([], () => start(steps));
}

function withBelow<R>(steps: readonly Meet[], task: () => R): R {
  const outer = below;
  below = steps;
  try {
    return task();
  } finally {
    below = outer;
  }
}
