import { setTimeout as sleep } from 'node:timers/promises';
import { Contender } from './steady.mjs';

/** V8 collects garbage a few times in the first seconds of a silence, and then no more. */
const IDLE_SETTLE_MS = 30_000;
/** Long enough to hold the slowest of the timers that rxhub runs while idle. */
const IDLE_MS = 10_000;
const LATENCY_LEAD_IN_SECONDS = 0.3;

/** Measures a relay that is sent `perSecond` records, for `seconds` a round. */
class TrickledContender extends Contender {
  async measure() {
    return this.verified(await this.trickle(this.settings.seconds));
  }

  trickle(seconds, perSecond = this.settings.perSecond) {
    return this.lap(async () => {
      const startMs = performance.now();
      return { startMs, records: await this.call('trickle', this.scaled(seconds * perSecond), perSecond) };
    });
  }
}

/** Its relay never meets a backlog, so its peak memory is that of keeping up. */
export class PacedContender extends TrickledContender {
  get warmUps() {
    return 1;
  }

  async warmUp() {
    const { perSecond, warmUpSeconds, warmUpFactor } = this.settings;
    this.launch();
    // Shows that it is reading.
    await this.clear(1);
    this.result.warmUps.push(await this.verified(await this.trickle(warmUpSeconds, warmUpFactor * perSecond)));
  }
}

/** Measures how long each record takes. */
export class LatencyContender extends TrickledContender {
  async measure() {
    await this.trickle(LATENCY_LEAD_IN_SECONDS);
    return super.measure();
  }
}

/** Measures a relay that has nothing to read. */
export class IdleContender extends Contender {
  async measure() {
    await sleep(this.scaled(IDLE_SETTLE_MS));
    const [cpuBeforeUs, startMs] = [await this.relay.ask(), performance.now()];
    await sleep(this.scaled(IDLE_MS));
    const coreShare = ((await this.relay.ask()) - cpuBeforeUs) / 1000 / (performance.now() - startMs);
    // A relay that had stopped listening would idle very well.
    await this.verified(await this.clear(this.settings.records));
    return { coreShare };
  }
}
