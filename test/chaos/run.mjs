import { setTimeout as sleep } from 'node:timers/promises';
import { Random } from '../helpers/random.mjs';
import { Checker } from './checker.mjs';
import { planFaults, thawAll } from './faults.mjs';
import { Feeder } from './feeder.mjs';
import { CHECKPOINT_INTERVAL_MS, Fleet, REPLICAS } from './fleet.mjs';
import { repeatsOfHandovers } from './handovers.mjs';
import { fromOutput, PARTITION_IDS, RECORDS_PER_EVENT, shareOf } from './records.mjs';
import { StateChecker } from './state-checker.mjs';

/** These overlap. The next storm waits for a full recovery, or its kills would hide a replica that hangs. */
const FAULTS_PER_STORM = 5;
/** About what a handover or a fault takes, recovery included. It only sets the feeder's pace. */
const STEP_MS = 3000;

class Stall extends Error {}

/** One run over one protocol: handovers in calm weather, then storms of faults, then the verdict on the output. */
export class ChaosRun {
  #world;
  #settings;
  #random;
  #faults;
  #fleet;
  #feeder;
  #stepsLeft;
  #calmTenures = new Map();
  #struck = [];
  #longestRecoveryMs = 0;

  constructor(world, settings) {
    this.#world = world;
    this.#settings = settings;
    this.#random = new Random(settings.seed);
    this.#faults = planFaults(this.#random, settings);
    this.#stepsLeft = REPLICAS + settings.restarts + settings.faults;
    this.#fleet = new Fleet(world, settings);
  }

  async result() {
    const { problems } = this.#fleet;
    const events = this.#settings.records / RECORDS_PER_EVENT;
    this.#feeder = new Feeder(this.#world, events, (error) => problems.push(`Publishing failed: ${error.message}`));
    let stall;
    try {
      await this.#handOver();
      while (this.#faults.length > 0) await this.#storm(this.#faults.splice(0, FAULTS_PER_STORM));
      this.#feeder.horizonMs = 0;
      await this.#until('the input to be published', () => this.#feeder.published === events);
      await this.#recovery();
      if (this.#settings.state) await this.#lastWindows();
    } catch (error) {
      if (error instanceof Stall) stall = error.message;
      else problems.push(error.message);
    } finally {
      thawAll();
      await Promise.all([this.#feeder.close(), this.#fleet.close()]);
    }
    const verdict = await this.#judge();
    return { ...verdict, stall, problems, struck: this.#struck, longestRecoveryMs: this.#longestRecoveryMs };
  }

  /** Replicas join one by one, and are then restarted cleanly. With no fault, nothing excuses a repeat. */
  async #handOver() {
    const fleet = this.#fleet;
    for (let step = 0; step < REPLICAS + this.#settings.restarts; step++) {
      const victim = step < REPLICAS ? undefined : this.#random.pick(fleet.readers);
      const delayMs = this.#random.between(0, CHECKPOINT_INTERVAL_MS);
      if (step > 0) await sleep(delayMs);
      this.#step(victim ? `replica ${victim.slot} is restarted` : `replica ${step} joins`);
      if (victim) void fleet.replace(victim, 'SIGTERM');
      else fleet.start(step);
      await this.#recovery();
    }
    this.#calmTenures = new Map(fleet.tenures);
  }

  async #storm(faults) {
    const fleet = this.#fleet;
    const { stores } = this.#world;
    let raging = 0;
    for (const { name, strike, delayMs, durationMs, choice } of faults) {
      await sleep(delayMs);
      const now = Date.now();
      const flowing = () => fleet.flowingSince(now);
      await this.#until('records to flow', () => flowing().length > 0);
      const replica = flowing()[Math.floor(choice * flowing().length)];
      const store = stores[this.#struck.filter((each) => each === name).length % stores.length];
      this.#step(`${name}, as replica ${replica.slot} delivers`);
      this.#struck.push(name);
      raging++;
      Promise.resolve(strike({ world: this.#world, fleet, replica, store, durationMs }))
        .catch((error) => fleet.problems.push(`The fault ${name} failed: ${error.message}`))
        .finally(() => raging--);
    }
    await this.#until('the faults to end, and drained replicas to exit', () => raging === 0);
    const endedAt = Date.now();
    await this.#recovery();
    this.#longestRecoveryMs = Math.max(this.#longestRecoveryMs, Date.now() - endedAt);
  }

  /** Every replica has its share, and every partition is checkpointed through all that was published by then. */
  async #recovery() {
    await this.#until('each replica to have its share', () => this.#fleet.isBalanced);
    const { published } = this.#feeder;
    for (const id of PARTITION_IDS) {
      const last = shareOf(published, id) - 1;
      await this.#until(`partition ${id} to reach event ${last}`, () => this.#fleet.checkpoints[id] >= last);
    }
  }

  /** They close by the clock, after the last checkpoint. One that is wrong will not be followed by the right one. */
  #lastWindows() {
    return this.#until('the last windows', async () => {
      await sleep(CHECKPOINT_INTERVAL_MS);
      const { missing, wrong } = await this.#judge();
      return missing === 0 || wrong > 0;
    });
  }

  #step(description) {
    this.#feeder.horizonMs = STEP_MS * (this.#stepsLeft-- + FAULTS_PER_STORM / 2);
    this.#settings.announce(description);
  }

  async #until(awaited, condition) {
    const { stallMs } = this.#settings;
    for (const deadline = Date.now() + stallMs; !(await condition()); await sleep(10)) {
      if (this.#fleet.problems.length > 0) throw new Error(`Gave up waiting for ${awaited}.`);
      if (Date.now() > deadline) throw new Stall(`Waited ${stallMs / 1000} s for ${awaited}.`);
    }
  }

  async #judge() {
    const { state } = this.#settings;
    const records = this.#feeder.published * RECORDS_PER_EVENT;
    const checker = state ? new StateChecker(await this.#world.read('in'), state) : new Checker(records);
    const tenures = new Map([...this.#calmTenures].map(([name, tenure]) => [name, { ...tenure, stored: [] }]));
    for (const { body } of await this.#world.read('out')) {
      const { content, tenure } = fromOutput(body);
      checker.arrive(content);
      tenures.get(tenure)?.stored.push(state ? content.id : content);
    }
    return { records, ...checker.counts, handovers: repeatsOfHandovers([...tenures.values()]) };
  }
}
