import { subscribe } from 'node:diagnostics_channel';
import { SOURCE_CHANNEL, type SourceAnnouncement } from '../../sources/source.js';

/** The sources that have begun a run on this thread, whoever made them. It drains them all at the signal. */
export class Announced {
  #all: SourceAnnouncement[] = [];

  constructor(stop: AbortSignal) {
    subscribe(SOURCE_CHANNEL, (message) => {
      const next = message as SourceAnnouncement;
      const { name } = next.source.snapshot();
      // A run takes the place of the one before it, which a module may have made a new source for.
      this.#all = this.#all.filter(({ source }) => {
        const earlier = source.snapshot();
        return source !== next.source && (earlier.state !== 'stopped' || earlier.name !== name);
      });
      this.#all.push(next);
      if (stop.aborted) next.drain();
    });
    stop.addEventListener('abort', () => {
      for (const { drain } of this.#all) drain();
    });
  }

  get all(): readonly SourceAnnouncement[] {
    return this.#all;
  }
}
