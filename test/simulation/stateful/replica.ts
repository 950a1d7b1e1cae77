import { tap } from 'rxjs';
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
    const { pipeline, clock } = this.world;
    // A run takes the hub's time from the wall clock as it begins.
    const subscribe = () => clock.skewMs > 0 && this.world.checker.relax('a fast wall clock');
    return [tap({ subscribe }), ...this.filterAndKey(), ...pipeline.map(({ operator }) => operator(this))];
  }

  connect(scope) {
    return { ...super.connect(scope), state: new Journal(this.world.backend.clientFor(this), this.clock) };
  }

  get isPaused() {
    return this.clock.wakesAt > this.clock.now();
  }

  pause(ms) {
    this.clock.wakesAt = this.clock.now() + ms;
  }
}
