import { ownerName } from '../../../src/stores/owner-name.js';
import { SimulatedStore } from '../store.js';
import { World } from '../world.js';
import { SimulatedBackend } from './backend.js';
import { StateChecker } from './checker.js';
import { inventPipeline, STEP_KINDS } from './pipeline.js';
import { StatefulReplica } from './replica.js';

/** These may put an event behind the clock, or change the log. */
const SPOILERS = ['partition added', 'hub made anew', 'clock set'];
export const FULL_CHECK = 'the full check';

/** The same world, whose replicas all run one stateful pipeline. */
export class StatefulWorld extends World {
  static readonly tests = 'test/simulation/stateful';
  static readonly faults = { ...World.faults, 'failed call': 0.1, 'call times out': 0.03 };
  static readonly upsets = {
    ...World.upsets,
    'replica paused': (world) =>
      world.anyReplica()?.pause(world.random.between(1000, 2 * world.timing.ownershipExpiryMs)),
    // Any other kind of reader would rightly end the run.
    'ownership stolen': (world) =>
      world.store.steal(world.anyPartition(), ownerName('stranger', world.scope === 'hub')),
    'partition added'(world) {
      World.upsets['partition added'](world);
      if (world.scope === 'hub') world.checker.relax();
    },
    'hub made anew'(world) {
      World.upsets['hub made anew'](world);
      if (world.hub.generation > 0) world.checker.relax();
    },
  };
  static readonly happenings = [...World.happenings, ...STEP_KINDS, 'async actor', FULL_CHECK];

  checker = new StateChecker(this);
  backend = new SimulatedBackend(this);
  readonly scope = this.random.pick(['hub', 'partition']);
  readonly clockMarginMs = this.random.pick([500, 3000]);
  readonly pipeline = inventPipeline(
    this,
    this.upsets.some((name) => SPOILERS.includes(name)) || this.random.chance(0.1),
  );
  /** It gets no event, unless it is the only one. */
  readonly #quietPartition = this.random.pick(['0', '1', undefined]);

  async run() {
    this.trace(`In ${this.scope} scope: ${this.pipeline.map(({ name, label }) => name ?? label).join(', ')}.`);
    // Few of any one upset strike at a telling moment, so one comes again and again.
    const favourite = this.random.pick(['callback throws', 'callback throws', 'crash', 'drain', 'replica paused']);
    this.upsets.push(...Array(this.random.between(0, 5)).fill(favourite));
    await super.run();
    if (this.checker.isRelaxed) return;
    this.checker.requireExactOutputs();
    if (this.checker.violation) throw new Error(this.checker.violation);
    // Nobody else could begin where `latest` did.
    if (this.startPosition === 'earliest') await this.#compareWithCalmRun();
    this.weather.count(FULL_CHECK);
  }

  createReplica(name) {
    return new StatefulReplica(this, name);
  }

  /** Mostly an owner, since little can befall a stand-by. */
  anyReplica() {
    const isOwner = ({ state, tenures }) =>
      state === 'running' && [...tenures.values()].some(({ state }) => state === 'held');
    return (this.random.chance(0.7) && this.random.pick(this.replicas.filter(isOwner))) || super.anyReplica();
  }

  publish(keyCount) {
    const partitionId = this.anyPartition();
    if (partitionId !== this.#quietPartition || this.hub.logs.length === 1) this.hub.publish(partitionId, keyCount);
  }

  isFair(shares) {
    return this.scope === 'hub' ? shares.filter((share) => share > 0).length === 1 : super.isFair(shares);
  }

  /** A window that allows no lateness rightly rejects most records. */
  isWell({ status, problems }) {
    return status === 'healthy' || (status === 'degraded' && problems.every((text) => text.startsWith('Most records')));
  }

  whatIsOwed() {
    const paused = this.replicas.find(({ isPaused }) => isPaused);
    return (paused && `${paused.name} is paused`) ?? super.whatIsOwed() ?? this.checker.pendingTimer;
  }

  /** One replica of a new group reads the finished log, long after, with no fault. */
  async #compareWithCalmRun() {
    const stormy = this.checker;
    this.trace('The calm run begins.');
    this.clock.skewMs = 0;
    this.checker = new StateChecker(this);
    this.store = new SimulatedStore(this);
    this.backend = new SimulatedBackend(this);
    for (const log of this.hub.logs) log.checkpoint = -1;
    this.start();
    await this.finish();
    const calm = this.checker.outputs;
    this.checker = stormy;
    const id = [...calm.keys(), ...stormy.outputs.keys()].find((id) => calm.get(id) !== stormy.outputs.get(id));
    if (id) throw new Error(`the outputs of a calm run: ${id} is ${stormy.outputs.get(id)}, not ${calm.get(id)}`);
  }
}
