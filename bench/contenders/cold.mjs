import { basename, dirname } from 'node:path';
import { Contender } from './steady.mjs';

/** Measures a whole process, from its spawning to the last record of a backlog that was waiting for it. */
export class ColdContender extends Contender {
  #records;

  get warmUps() {
    return 1;
  }

  /** Warms nothing. Every round reads the one backlog. */
  async warmUp() {
    const { records, bytes } = this.settings;
    this.#records = await this.call('load', this.scaled(records ?? bytes / this.job.recordBytes));
  }

  async measure(round) {
    if (round > 0) await this.call('rewind');
    const { profile } = this;
    const startMs = performance.now();
    this.launch(profile && ['--cpu-prof', '--cpu-prof-dir', dirname(profile), '--cpu-prof-name', basename(profile)]);
    const lap = await this.finish(startMs);
    const figures = await this.verified({ ...lap, records: this.#records, busyUs: lap.cpuUs });
    await this.relay.end();
    await this.call('checkNoMore');
    return figures;
  }

  /** Each process is started with Node's flags for that. */
  startProfile() {}

  /** Node wrote it as the last process ended. */
  saveProfile() {
    this.result.profile = this.profile;
  }
}
