import { setTimeout as sleep } from 'node:timers/promises';
import { Random } from '../helpers/random.mjs';
import { Checker } from './checker.mjs';
import { planFaults, thawAll } from './faults.mjs';
import { Feeder } from './feeder.mjs';
import { CHECKPOINT_INTERVAL_MS, Fleet, REPLICAS } from './fleet.mjs';
import { repeatsOfHandovers } from './handovers.mjs';
import { fromOutput, PARTITION_IDS, RECORDS_PER_EVENT, shareOf } from './records.mjs';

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
    } catch (error) {
      if (error instanceof Stall) stall = error.message;
      else problems.push(error.message);
    } finally {
      thawAll();
      await Promise.all([this.#feeder.close(), this.#fleet.close()]);
    }
    const verdict = await this.#judge(this.#feeder.published * RECORDS_PER_EVENT);
    return { ...verdict, stall, problems, struck: this.#struck, longestRecoveryMs: this.#longestRecoveryMs };
  }

  /** Replicas join one by one, and are then restarted cleanly. With no fault, nothing excuses a repeat. */
  async #handOver() {
    const fleet = this.#fleet;
    for (let step = 0; step < REPLICAS + this.#settings.restarts; step++) {
      const victim = step < REPLICAS ? undefined : this.#random.pick(fleet.replicas);
      const delayMs = this.#random.between(0, CHECKPOINT_INTERVAL_MS);
      if (step > 0) await sleep(delayMs);
      this.#step(victim ? `replica ${victim.slot} is restarted` : `replica ${step} joins`);
      if (victim) void fleet.replace(victim, 'SIGTERM');
      else fleet.start(step);
      await this.#recovery();
    }
    this.#calmTenures = new Map([...fleet.tenures].map(([name, tenure]) => [name, { ...tenure, stored: [] }]));
  }

  async #storm(faults) {
    const fleet = this.#fleet;
    let raging = 0;
    for (const { name, strike, delayMs, durationMs, choice } of faults) {
      await sleep(delayMs);
      const now = Date.now();
      const flowing = () => fleet.flowingSince(now);
      await this.#until('records to flow', () => flowing().length > 0);
      const replica = flowing()[Math.floor(choice * flowing().length)];
      this.#step(`${name}, as replica ${replica.slot} delivers`);
      this.#struck.push(name);
      raging++;
      Promise.resolve(strike({ world: this.#world, fleet, replica, durationMs }))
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
    await this.#until('the replicas to share the partitions evenly', () => this.#fleet.isBalanced);
    const { published } = this.#feeder;
    for (const id of PARTITION_IDS) {
      const last = shareOf(published, id) - 1;
      await this.#until(`partition ${id} to reach event ${last}`, () => this.#fleet.checkpoints[id] >= last);
    }
  }

  #step(description) {
    this.#feeder.horizonMs = STEP_MS * (this.#stepsLeft-- + FAULTS_PER_STORM / 2);
    this.#settings.announce(description);
  }

  async #until(awaited, condition) {
    const { stallMs } = this.#settings;
    for (const deadline = Date.now() + stallMs; !condition(); await sleep(10)) {
      if (this.#fleet.problems.length > 0) throw new Error(`Gave up waiting for ${awaited}.`);
      if (Date.now() > deadline) throw new Stall(`Waited ${stallMs / 1000} s for ${awaited}.`);
    }
  }

  async #judge(records) {
    const checker = new Checker(records);
    await this.#world.readOutput((text) => {
      const { n, tenure } = fromOutput(text);
      checker.arrive(n);
      this.#calmTenures.get(tenure)?.stored.push(n);
    });
    return { records, ...checker.counts, handovers: repeatsOfHandovers([...this.#calmTenures.values()]) };
  }
}
