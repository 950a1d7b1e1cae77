import type { Timeline } from '../../engine/state/timeline.js';
import type { Origin, SourceEvent } from '../../engine/tracking/delivery.js';
import { NO_PROPERTIES, type Properties } from '../../support/properties.js';
import type { Call } from './call.js';

/** What stands for an event, where a timer has none. Most of it is made when someone asks, which is mostly never. */
export class TimerEvent<T, S> implements SourceEvent<unknown> {
  readonly value: { readonly key: string; readonly timer: string | undefined };
  readonly byteLength: number = 0;
  readonly hub: string;
  readonly partitionId: string;
  readonly offset: string = '-1';
  readonly sequenceNumber: number = -1;
  readonly enqueuedMs: number;
  readonly partitionKey: undefined = undefined;
  readonly properties: Properties = NO_PROPERTIES;
  readonly systemProperties: Properties = NO_PROPERTIES;
  readonly #step: string;

  constructor({ key, timer, turn }: Call<T, S>, step: string, timeline: Timeline) {
    this.value = { key, timer };
    this.hub = timeline.run.name;
    this.partitionId = timeline.settings.partitionId;
    this.enqueuedMs = turn.outputTime ?? turn.time;
    this.#step = step;
  }

  get enqueuedTime(): Date {
    return new Date(this.enqueuedMs);
  }

  get timer(): string {
    return JSON.stringify([this.#step, this.value.key, this.value.timer]);
  }

  /** For an error message about a timer that gave no record. */
  get origin(): Origin {
    return { ...this, enqueuedTime: this.enqueuedTime, index: 0, id: '' };
  }
}
