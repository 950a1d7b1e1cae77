import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { setImmediate } from 'node:timers/promises';
import { Subject } from 'rxjs';
import type { LifecycleEvent } from '../../engine/lifecycle.js';
import { SOURCE_CHANNEL, type Source, type SourceAnnouncement } from '../../engine/source.js';
import type { Counts } from '../../engine/status.js';
import { QUEUE_CHANNEL, type QueueReport } from '../../sinks/spool/spool.js';
import { addCounts, addQueue, type Totals } from './totals.js';

/**
 * The sources that have begun a run on this thread, whoever made them. It drains them all at the signal, and adds what
 * they and the disk queues did to the totals.
 */
export class Announced {
  readonly events: Subject<LifecycleEvent> = new Subject();
  all: readonly SourceAnnouncement[] = [];
  readonly #heard: WeakSet<object> = new WeakSet();
  readonly #counted: WeakMap<object, Counts> = new WeakMap();
  #queuesClosed: Promise<void> = Promise.resolve();

  constructor(
    private readonly stop: AbortSignal,
    private readonly totals: Totals,
  ) {
    subscribe(QUEUE_CHANNEL, this.#hearQueue);
    subscribe(SOURCE_CHANNEL, this.#hear);
    stop.addEventListener('abort', () => {
      for (const { drain } of this.all) drain();
    });
  }

  async close(): Promise<void> {
    // After an error, sinks begin to close a moment later.
    await setImmediate();
    unsubscribe(SOURCE_CHANNEL, this.#hear);
    unsubscribe(QUEUE_CHANNEL, this.#hearQueue);
    for (const { source } of this.all) this.#count(source);
    // A worker's thread ends after this, and others would wait for its ownership to expire.
    for (const { source, closed } of this.all) if (source.snapshot().state === 'stopped') await closed;
    await this.#queuesClosed;
  }

  /** A source's counts span its runs, and two of one name replace each other at each run. */
  #count(source: Source<unknown>): void {
    const { counts } = source.snapshot();
    addCounts(this.totals, counts, this.#counted.get(source));
    this.#counted.set(source, counts);
  }

  readonly #hearQueue = (report: unknown): void => {
    const added = (report as Promise<QueueReport>).then((each) => addQueue(this.totals, each));
    this.#queuesClosed = Promise.all([this.#queuesClosed, added]).then(() => {});
    // Thrown by `close`.
    this.#queuesClosed.catch(() => {});
  };

  readonly #hear = (message: unknown): void => {
    const next = message as SourceAnnouncement;
    const { name } = next.source.snapshot();
    // A run takes the place of the one before it, which a module may have made a new source for.
    const others = this.all.filter(({ source }) => {
      const earlier = source.snapshot();
      const isReplaced = source !== next.source && earlier.state === 'stopped' && earlier.name === name;
      if (isReplaced) this.#count(source);
      return source !== next.source && !isReplaced;
    });
    this.all = [...others, next];
    if (!this.#heard.has(next.source)) next.source.events.subscribe(this.events);
    this.#heard.add(next.source);
    if (this.stop.aborted) next.drain();
  };
}
