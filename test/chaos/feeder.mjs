import { setTimeout as sleep } from 'node:timers/promises';
import { bodyOf, PARTITION_IDS, shareOf } from './records.mjs';

const TICK_MS = 100;
const MAX_EVENTS_PER_TICK = 1000;

/** Publishes the input at a pace that makes it outlast the last fault, however slow the machine is. */
export class Feeder {
  /** How long the rest should last at the present rate. The rate falls as the rest does, so only 0 uses it up. */
  horizonMs = Number.POSITIVE_INFINITY;
  published = 0;
  #state = 'feeding';
  #done;

  constructor(world, events, onError) {
    this.#done = this.#feed(world, events).catch(onError);
  }

  close() {
    this.#state = 'closed';
    return this.#done;
  }

  async #feed(world, events) {
    let due = 0;
    for (let last = Date.now(); this.published < events && this.#state === 'feeding'; ) {
      await sleep(TICK_MS);
      const now = Date.now();
      const fraction = this.horizonMs === 0 ? 1 : 1 - Math.exp((last - now) / this.horizonMs);
      last = now;
      due = Math.min(due + (events - due) * fraction, this.published + MAX_EVENTS_PER_TICK);
      const next = Math.round(due);
      if (next === this.published) continue;
      await world.publish(PARTITION_IDS.map((partition) => bodiesBetween(this.published, next, partition)));
      this.published = next;
    }
  }
}

function bodiesBetween(from, to, partition) {
  const first = shareOf(from, partition);
  return Array.from({ length: shareOf(to, partition) - first }, (_, index) => bodyOf(partition, first + index));
}
