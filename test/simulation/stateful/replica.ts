import { Journal } from '../../../src/stores/state/journal.js';
import { Replica } from '../replica.js';

/** The same replica, with the world's stateful steps and the real journal. */
export class StatefulReplica extends Replica {
  /** When it last admitted, called, delivered or committed anything. */
  activeAt = 0;

  constructor(world, name) {
    super(world, name);
    this.source.events.subscribe((event) => event.type === 'outOfRange' && world.checker.fellBack(event));
  }

  options() {
    const { random, scope: stateScope, clockMarginMs } = this.world;
    // The smaller one makes for cuts by size.
    return { ...super.options(), stateScope, clockMarginMs, maxStateBytes: random.pick([2 ** 21, undefined]) };
  }

  steps() {
    return [...this.filterAndKey(), ...this.world.pipeline.map(({ operator }) => operator(this))];
  }

  connect(scope) {
    return { ...super.connect(scope), state: new Journal(this.world.backend.clientFor(this), this.clock) };
  }

  get isPaused() {
    return this.clock.wakesAt > this.clock.now();
  }

  pause(ms) {
    this.clock.wakesAt = Math.max(this.clock.wakesAt, this.clock.now() + ms);
  }
}
