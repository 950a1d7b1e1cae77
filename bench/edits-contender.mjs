import { Contender } from './contender.mjs';

/** A row that edits records in memory. Its process makes the load and verifies the output, so it needs no hubs. */
export class EditsContender extends Contender {
  /** For each round so far, the CPU per record of its laps. */
  #rounds = [];

  open() {
    return {};
  }

  async warmUp() {
    for (let run = 0; run < this.warmUps; run++) this.result.warmUps.push({ cpuUsPerRecord: await this.#lap() });
    await this.startProfile();
  }

  async edits(round) {
    const laps = [...(this.#rounds[round] ?? []), await this.#lap()];
    this.#rounds[round] = laps;
    this.result.runs[round] = { cpuUsPerRecord: laps.reduce((sum, lap) => sum + lap) / laps.length };
  }

  async conclude() {
    await this.saveProfile();
    await this.relay.ask('verify');
  }

  async #lap() {
    return (await this.relay.ask('lap-cpu')) / this.scaled(this.settings.records);
  }
}
