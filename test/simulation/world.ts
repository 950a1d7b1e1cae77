import { ownerName } from '../../src/stores/owner-name.js';
import { Checker } from './checker.js';
import { Clock } from './clock.js';
import { SimulatedHub } from './hub.js';
import { Replica } from './replica.js';
import { SimulatedStore } from './store.js';
import { FAULTS, Weather } from './weather.js';

const STORM_MS = 40_000;
/** Time for the slowest request of the storm to land, and for what it upset to be put right. */
const AFTERMATH_MS = 30_000;
const RECOVERY_MS = 600_000;
const MAX_STEPS = 500_000;

const times = (count, act) => Array.from({ length: count }, act);

/** What may befall the fleet in the storm, besides the faults of single requests. */
const UPSETS = {
  crash: (world) => world.replace((replica) => replica.crash()),
  drain: (world) => world.replace((replica) => replica.drain()),
  unsubscribe: (world) => world.replace((replica) => replica.unsubscribe()),
  'callback throws': (world) => world.anyReplica()?.throwInCallback(),
  'replica cut off': (world) => world.takeDown(world.anyReplica()?.name),
  'hub outage': (world) => world.takeDown('hub'),
  'store outage': (world) => world.takeDown('store'),
  'sink outage': (world) => world.takeDown('sink'),
  'ownership stolen': (world) => world.store.steal(world.anyPartition()),
  'link stolen': (world) => world.hub.takeLink(world.anyPartition()),
  'partition added': (world) => world.hub.addPartition(),
  // With `latest`, a partition that has no checkpoint yet would rightly skip some of the new hub.
  'hub made anew': (world) => world.startPosition === 'earliest' && world.hub.makeAnew(),
  'clock set': ({ clock, random }) => Object.assign(clock, { skewMs: random.pick([-1, 1]) * 3_600_000 }),
};

/** A hub, a store and a fleet, and the storm that they go through. */
export class World {
  static readonly tests = 'test/simulation/simulation';
  static readonly faults = FAULTS;
  static readonly upsets = UPSETS;
  /** What else a run may meet, by its pipeline or its fleet. */
  static readonly happenings = ['slow handler', 'retry()', 'retry() above the last step', 'hand-over'];

  readonly clock;
  readonly weather;
  checker = new Checker(this);
  readonly hub = new SimulatedHub(this);
  store = new SimulatedStore(this);
  readonly replicas = [];
  readonly endingTenures = [];
  readonly log = [];
  readonly timing;
  readonly startPosition;
  /** The names of those that are to come. */
  readonly upsets;
  readonly #fleetSize;
  hasSettled = false;
  steps = 0;

  constructor(readonly random) {
    const { faults, upsets } = new.target;
    this.clock = new Clock(random);
    this.weather = new Weather(random, this.clock, faults);
    this.upsets = times(random.between(0, 10), () => random.pick(Object.keys(upsets)));
    this.#fleetSize = random.between(1, 4);
    // Replicas that race to a partition may each take another event for the latest, so one alone is held to it.
    this.startPosition = this.#fleetSize === 1 && random.chance(0.5) ? 'latest' : 'earliest';
    const balanceIntervalMs = random.pick([2000, 10_000]);
    this.timing = { balanceIntervalMs, ownershipExpiryMs: balanceIntervalMs * random.pick([3, 6]) };
  }

  readonly trace = (line) => this.log.push(`${String(this.clock.elapsedMs).padStart(7)} ${line}`);

  async run() {
    this.#plan();
    await this.#runFor(STORM_MS);
    this.weather.isStormy = false;
    this.trace('The storm is over.');
    await this.#runFor(AFTERMATH_MS);
    await this.finish();
  }

  /** Waits until nothing is owed, and then drains the fleet. */
  async finish() {
    await this.#runUntil(() => this.whatIsOwed(), RECOVERY_MS, 'full progress');
    this.hasSettled = true;
    for (const replica of this.#running()) replica.drain();
    await this.#runUntil(() => this.replicas.find((replica) => replica.isDraining)?.name, 10_000, 'a drain ends');
    const names = this.replicas.flatMap(({ name }) => [name, ownerName(name, true)]);
    const leftOver = [
      ...this.clock.pending.map((source) => `the timer ${source}`),
      ...[...this.hub.links].map(({ partitionId }) => `a link to partition ${partitionId}`),
      ...this.replicas.flatMap(({ openSinks }) => [...openSinks].map((fate) => `the sink to ${fate}`)),
      ...this.store.ownerships().flatMap(({ ownerId }) => (names.includes(ownerId) ? `${ownerId}'s claim` : [])),
    ];
    if (leftOver.length > 0) throw new Error(`nothing left running: ${leftOver.join(', ')}`);
  }

  abandon() {
    for (const replica of this.replicas) replica.crash();
  }

  anyReplica() {
    return this.random.pick(this.#running());
  }

  anyPartition() {
    return String(this.random.between(0, this.hub.logs.length - 1));
  }

  takeDown(part) {
    this.weather.takeDown(part, this.random.between(1000, 40_000));
  }

  replace(end) {
    const replica = this.anyReplica();
    if (!replica) return;
    this.trace(`It befalls ${replica.name}.`);
    end(replica);
    this.clock.later(this.random.between(1, 10_000), () =>
      this.start(replica.isDead && this.random.chance(0.5) && replica.name),
    );
  }

  start(name) {
    const replica = this.createReplica(name || `replica-${this.replicas.length}`);
    this.replicas.push(replica);
    replica.start();
  }

  createReplica(name) {
    return new Replica(this, name);
  }

  publish(keyCount) {
    this.hub.publish(this.anyPartition(), keyCount);
  }

  isWell({ status }) {
    return status === 'healthy';
  }

  /** @param shares How many partitions each replica reads. */
  isFair(shares) {
    return Math.max(...shares) - Math.min(...shares) <= 1;
  }

  #running() {
    return this.replicas.filter(({ state }) => state === 'running');
  }

  #plan() {
    const { random, hub } = this;
    const someTime = (act) => this.clock.later(random.between(1, STORM_MS - 1), act);
    const keyCount = random.pick([1, 3, 50]);
    const burst = (most) => times(random.between(1, most), () => this.publish(keyCount));
    times(random.between(1, 6), () => hub.addPartition());
    burst(50);
    times(10, () => someTime(() => burst(15)));
    // New events show that each link is alive.
    this.clock.later(STORM_MS + 1, () => burst(15));
    times(this.#fleetSize, () =>
      this.clock.later(random.pick([1, random.between(1, STORM_MS / 2)]), () => this.start()),
    );
    for (const name of this.upsets) {
      const at = random.between(1, STORM_MS - 1);
      // An upset does most harm while there is work in hand.
      if (random.chance(0.5)) this.clock.later(Math.max(1, at - random.between(0, 4000)), () => burst(10));
      this.clock.later(at, () => {
        this.trace(`Upset: ${name}.`);
        this.weather.count(name);
        this.constructor.upsets[name](this);
      });
    }
  }

  /** Undefined once every event is delivered and checkpointed, by a fleet that is even, healthy and empty-handed. */
  whatIsOwed() {
    for (const log of this.hub.logs) {
      const { partitionId: id, checkpoint, last } = log;
      const finished = this.checker.finishedThrough(log);
      if (finished < last) return `event ${id}/${finished + 1} is not delivered`;
      if (checkpoint < last) return `partition ${id} is checkpointed at ${checkpoint}, not ${last}`;
    }
    const running = this.#running();
    const shares = running.map(({ source }) => source.snapshot().partitions.length);
    if (!this.isFair(shares) || shares.reduce((a, b) => a + b) !== this.hub.logs.length)
      return `the shares are ${shares}`;
    const unwell = running.find(({ source }) => !this.isWell(source.health()) || source.snapshot().bufferedBytes);
    return unwell && `${unwell.name} is at ${JSON.stringify([unwell.source.health(), unwell.source.snapshot()])}`;
  }

  async #runFor(ms) {
    let isOver = false;
    this.clock.later(ms, () => {
      isOver = true;
    });
    while (!isOver) await this.#step();
  }

  async #runUntil(whatIsOwed, limitMs, promise) {
    const deadline = this.clock.elapsedMs + limitMs;
    for (let owed = whatIsOwed(); owed; owed = whatIsOwed()) {
      if (this.clock.elapsedMs > deadline) throw new Error(`${promise}: ${owed}`);
      await this.#runFor(500);
    }
  }

  async #step() {
    await this.clock.step();
    for (const tenure of this.endingTenures.splice(0)) tenure.state = 'over';
    for (const replica of this.replicas) {
      if (replica.state === 'running' || replica.isDraining) this.checker.afterStep(replica);
    }
    this.checker.require(++this.steps < MAX_STEPS, 'no busy loop', () => this.clock.pending.join(', '));
    if (this.checker.violation) throw new Error(this.checker.violation);
  }
}
