import { channel } from 'node:diagnostics_channel';
import { Observable, Subject, type Subscriber } from 'rxjs';
import { actorKeyOf } from '../support/key.js';
import { Budget } from './budget.js';
import type { LifecycleEvent } from './lifecycle.js';
import { type Meet, withStepsBelow } from './meeting.js';
import { bufferBytesOf } from './options.js';
import { pipeWithEnd } from './piped.js';
import { Run, type Shared, type SourceSpec } from './run.js';
import { type Health, healthOf, type Snapshot, type SourceState, Tally } from './status.js';
import type { Delivery } from './tracking/delivery.js';
import { discreetSource } from './unseen.js';

/** An Observable of records that can also say how it is doing. Each subscription is a run of its own. */
export interface Source<T> extends Observable<Delivery<T>> {
  /** Lifecycle events of every run. Subscribing to this starts none, and it never completes. */
  readonly events: Observable<LifecycleEvent>;
  snapshot(): Snapshot;
  health(): Health;
  /** The stateful step of this name, as this replica has it now. That may be ahead of what is stored. */
  state<S = unknown>(name: string): StateReader<S>;
}

export interface StateReader<S> {
  /** A copy of one actor's state, or a key's open windows. Undefined if there is none, or another replica has it. */
  get(key: string): S | undefined;
}

/** Published on `SOURCE_CHANNEL` as a run begins, so that `rxhub run` finds the sources of a user's module. */
export interface SourceAnnouncement {
  readonly source: Source<unknown>;
  /** Only a hub goes on from where it was, if it is subscribed to again. */
  readonly isHub: boolean;
  /** Resolves when the run has ended, and has given up its partitions. */
  readonly closed: Promise<void>;
  drain(): void;
}

/** Private, though any code can subscribe to it: its name and its messages may change in any release. */
export const SOURCE_CHANNEL = 'rxhub:source';
const announcements = channel(SOURCE_CHANNEL);

export function createSource<T>(spec: SourceSpec<T>): Source<T> {
  const events = new Subject<LifecycleEvent>();
  const sharedBudget = spec.options.budget;
  const budget = new Budget(bufferBytesOf(spec.options), spec.clock, sharedBudget);
  const shared: Shared = { budget, tally: new Tally(), keepers: new Set(), queues: new Set(), events };
  const runs: Set<Run<T>> = new Set();
  let latest: Run<T> | undefined;
  /** `drainOn` fires only once. If an error cuts that drain short, the run that `retry()` starts must drain at once. */
  let lastAsked: Run<T> | undefined;

  const subscribe = (subscriber: Subscriber<Delivery<T>>, steps: readonly Meet[]): (() => void) => {
    // `retry()` comes back before the old run has closed, which may still hold links, ownership and files.
    const closing = [...runs].filter((run) => run.isLeft);
    for (const earlier of closing) earlier.hasSuccessor = true;
    const run = new Run(spec, shared, subscriber);
    const drain = (): void => run.tell({ type: 'drain' });
    // Steps below a `retry()` stay subscribed, and so do not come up the pipe again.
    const staying = latest?.isStopped ? (latest.states?.steps.filter(({ isOpen }) => isOpen) ?? []) : [];
    runs.add(run);
    latest = run;
    sharedBudget?.join(budget);
    void run.closed.promise.then(() => {
      runs.delete(run);
      if (runs.size === 0) sharedBudget?.leave(budget);
    });
    run.keepStateOf([...new Set([...steps.flatMap((meet) => meet(run) ?? []), ...staying])]);
    const announcement: SourceAnnouncement = { source, isHub: spec.isHub, closed: run.closed.promise, drain };
    if (!spec.isOutput) announcements.publish(announcement);
    const begin = (): void => (lastAsked?.askedDrain === 'pending' ? drain() : run.start());
    if (closing.length === 0 || spec.isHot) begin();
    else void Promise.all(closing.map(({ closed }) => closed.promise)).then(begin);
    return () => {
      if (run.askedDrain) lastAsked = run;
    };
  };
  const records = new Observable<Delivery<T>>((subscriber) => withStepsBelow((steps) => subscribe(subscriber, steps)));

  const liveRuns = (): Run<T>[] => [...runs].filter((run) => !run.isStopped);
  const state = (): SourceState => liveRuns().at(-1)?.status ?? 'stopped';
  const snapshot = (): Snapshot => ({
    name: spec.name,
    state: state(),
    counts: shared.tally.counts,
    sinks: shared.tally.sinks,
    bufferedBytes: budget.usedBytes,
    maxBufferBytes: budget.limitBytes,
    partitions: liveRuns().flatMap((run) => run.partitions()),
    steps: latest?.states?.snapshot() ?? [],
    ...(latest?.states && { clockLagMs: latest.states.clockLagMs, eventsBehindClock: shared.tally.behind }),
  });
  const health = (): Health => {
    const live = liveRuns();
    const problems = live.length > 0 ? live.flatMap(problemsOf) : latest?.watchdog.lastingProblems();
    return healthOf(state(), [...new Set(problems)]);
  };

  const stateOf = <S>(name: string): StateReader<S> => ({
    get: (key) => latest?.states?.get(name, actorKeyOf(key) as string) as S | undefined,
  });

  const members = { events: events.asObservable(), snapshot, health, state: stateOf };
  const source: Source<T> = Object.assign(records, members, pipeWithEnd(records));
  return discreetSource(source);
}

function problemsOf({ watchdog, states }: Run<unknown>): string[] {
  return [...watchdog.problems(), ...(states?.problem ? [states.problem] : [])];
}
