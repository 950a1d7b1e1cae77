import { channel } from 'node:diagnostics_channel';
import { Observable, Subject, type Subscriber } from 'rxjs';
import { hostedOptions } from '../sources/hosted.js';
import { type Endpoint, isHub } from '../telemetry/conventions.js';
import { Tally } from './counts.js';
import type { LifecycleEvent } from './lifecycle.js';
import { withQueuesBelow } from './queues-below.js';
import { Run, type StartReader } from './run.js';
import type { QueueStatus } from './sending/sink.js';
import { DEFAULT_BUFFER_BYTES, type SourceOptions } from './source-options.js';
import { type Health, healthOf, type Snapshot } from './status.js';
import type { Delivery } from './tracking/delivery.js';

/** An Observable of records that can also say how it is doing. Each subscription is a run of its own. */
export interface Source<T> extends Observable<Delivery<T>> {
  /** Lifecycle events of every run. Subscribing to this starts none, and it never completes. */
  readonly events: Observable<LifecycleEvent>;
  snapshot(): Snapshot;
  health(): Health;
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

/** What spans and metrics call a source that is no hub. */
export function localEndpoint(name: string): Endpoint {
  return { system: 'rxhub', name };
}

export function createSource<T>(endpoint: Endpoint, given: SourceOptions, startReader: StartReader<T>): Source<T> {
  const options = hostedOptions(given, isHub(endpoint));
  const events = new Subject<LifecycleEvent>();
  const tally = new Tally();
  const queues: Set<QueueStatus> = new Set();
  const runs: Set<Run<T>> = new Set();
  let latest: Run<T> | undefined;
  /** A signal comes only once, so `retry()` would undo a drain that an error cut short. */
  let owesDrain = false;

  const subscribe = (subscriber: Subscriber<Delivery<T>>, below: readonly QueueStatus[]): (() => void) => {
    for (const queue of below) queues.add(queue);
    // `retry()` comes back before the old run has closed, which may still hold links, ownership and files.
    const closing = [...runs].filter((run) => run.state === 'stopped').map((run) => run.closed);
    const run = new Run(endpoint, options, tally, queues, events, subscriber);
    runs.add(run);
    latest = run;
    void run.closed.then(() => runs.delete(run));
    announcements.publish({
      source,
      isHub: isHub(endpoint),
      closed: run.closed,
      drain: () => run.drain(),
    } satisfies SourceAnnouncement);
    const begin = (): void => {
      if (owesDrain) run.drain();
      else run.start(startReader);
    };
    if (closing.length === 0) begin();
    else void Promise.all(closing).then(begin);
    return () => {
      if (run.askedDrain) owesDrain = run.askedDrain === 'pending';
    };
  };
  const records = new Observable<Delivery<T>>((subscriber) => withQueuesBelow((below) => subscribe(subscriber, below)));

  const liveRuns = (): Run<T>[] => [...runs].filter((run) => run.state !== 'stopped');
  const snapshot = (): Snapshot => {
    const live = liveRuns();
    return {
      name: endpoint.name,
      state: live.at(-1)?.state ?? 'stopped',
      counts: tally.counts,
      bufferedBytes: live.reduce((sum, run) => sum + run.budget.usedBytes, 0),
      maxBufferBytes: options.maxBufferBytes ?? DEFAULT_BUFFER_BYTES,
      partitions: live.flatMap((run) => run.partitions()),
    };
  };
  const health = (): Health => {
    const live = liveRuns();
    const problems =
      live.length > 0 ? live.flatMap((run) => run.watchdog.problems()) : latest?.watchdog.lastingProblems();
    return healthOf(live.at(-1)?.state ?? 'stopped', problems ?? []);
  };

  const source: Source<T> = Object.assign(records, { events: events.asObservable(), snapshot, health });
  return source;
}
