import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { type Observable, Subject } from 'rxjs';
import type { LifecycleEvent } from '../../core/lifecycle.js';
import { SOURCE_CHANNEL, type SourceAnnouncement } from '../../sources/source.js';

/** The sources that have begun a run on this thread, whoever made them. It drains them all at the signal. */
export class Announced {
  readonly #events: Subject<LifecycleEvent> = new Subject();
  readonly #heard: WeakSet<object> = new WeakSet();
  #all: SourceAnnouncement[] = [];

  constructor(private readonly stop: AbortSignal) {
    subscribe(SOURCE_CHANNEL, this.#hear);
    stop.addEventListener('abort', () => {
      for (const { drain } of this.#all) drain();
    });
  }

  get events(): Observable<LifecycleEvent> {
    return this.#events;
  }

  get all(): readonly SourceAnnouncement[] {
    return this.#all;
  }

  close(): void {
    unsubscribe(SOURCE_CHANNEL, this.#hear);
  }

  readonly #hear = (message: unknown): void => {
    const next = message as SourceAnnouncement;
    const { name } = next.source.snapshot();
    // A run takes the place of the one before it, which a module may have made a new source for.
    this.#all = this.#all.filter(({ source }) => {
      const earlier = source.snapshot();
      return source !== next.source && (earlier.state !== 'stopped' || earlier.name !== name);
    });
    this.#all.push(next);
    if (!this.#heard.has(next.source)) next.source.events.subscribe(this.#events);
    this.#heard.add(next.source);
    if (this.stop.aborted) next.drain();
  };
}
