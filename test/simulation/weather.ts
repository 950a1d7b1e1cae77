import { RxhubError } from '../../src/support/errors.js';

/** The greatest chance of each, for one request or one delivery of events. */
export const FAULTS = {
  delay: 0.1,
  'failed request': 0.15,
  'lost answer': 0.1,
  'request lands late': 0.02,
  'detached link': 0.1,
  'silent link': 0.02,
  'trailing reply': 0.3,
  overshoot: 0.3,
  throttling: 0.3,
  'failed send': 0.2,
  'partial send': 0.2,
  'lost confirmation': 0.1,
  'send lands late': 0.05,
};

const errors = {};

/** Made once, since a stack trace costs more than the step that it fails. */
export function badWeather(code, kind = 'weather') {
  errors[code] ??= new RxhubError(code, `Simulated: ${code}.`, { kind });
  return errors[code];
}

/** Decides what goes wrong. Each run has only some kinds of fault, since all at once would hide one another. */
export class Weather {
  isStormy = true;
  /** How often each fault has struck. */
  readonly struck = {};
  readonly #random;
  readonly #clock;
  readonly #chances;
  readonly #usualLatencyMs;
  readonly #downUntil = {};

  constructor(random, clock, faults) {
    this.#clock = clock;
    this.#random = random;
    this.#usualLatencyMs = random.pick([2, 20, 100]);
    const chanceOf = (most) => (random.chance(0.6) ? most * random.next() : 0);
    this.#chances = Object.fromEntries(Object.entries(faults).map(([name, most]) => [name, chanceOf(most)]));
  }

  strikes(fault) {
    const isStruck = this.isStormy && this.#random.chance(this.#chances[fault]);
    if (isStruck) this.count(fault);
    return isStruck;
  }

  count(fault) {
    this.struck[fault] = (this.struck[fault] ?? 0) + 1;
  }

  latencyMs() {
    return this.#random.between(1, this.strikes('delay') ? 4000 : this.#usualLatencyMs);
  }

  /** `part` is 'hub', 'store', 'sink', or a replica's name. */
  takeDown(part, ms) {
    this.#downUntil[part] = this.#clock.now() + ms;
  }

  isDown(part) {
    return this.isStormy && this.#clock.now() < (this.#downUntil[part] ?? 0);
  }

  isReachable(part, replica) {
    return !replica.isDead && !this.isDown(part) && !this.isDown(replica.name);
  }

  /** A request may fail on its way there or back, or arrive after its caller has given up. */
  async request(part, replica, serve) {
    const isSent = this.isReachable(part, replica);
    await replica.clock.sleep(
      this.strikes('request lands late') ? this.#random.between(15_000, 25_000) : this.latencyMs(),
    );
    if (!isSent || this.strikes('failed request')) throw badWeather(`${part}-unreachable`);
    const answer = await serve();
    await replica.clock.sleep(this.latencyMs());
    if (!this.isReachable(part, replica) || this.strikes('lost answer')) throw badWeather(`${part}-connection-lost`);
    return answer;
  }
}
