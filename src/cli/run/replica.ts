import { ReplaySubject } from 'rxjs';
import type { NamedRules } from '../../config/assembly/site.js';
import type { LoadedConfig } from '../../config/load.js';
import { installHost } from '../../core/host.js';
import type { Logger } from '../../core/logger.js';
import type { Watched } from '../monitor/reading.js';
import { Announced } from './announced.js';
import { planConfig, reloadedRules } from './config-jobs.js';
import { Job, type Plan } from './job.js';
import { planModule } from './module-job.js';
import type { Controls, Order } from './order.js';
import type { Totals } from './outputs.js';
import { together } from './together.js';

/** Runs a file's pipelines on this thread. */
export class Replica {
  #jobs: readonly Job[] = [];

  /** @param loaded Undefined for a module. */
  constructor(
    private readonly order: Order,
    private readonly loaded: LoadedConfig | undefined,
  ) {}

  sources(): readonly Watched[] {
    return this.#jobs.flatMap((job) => job.watched());
  }

  async run(controls: Controls, logger: Logger): Promise<Totals> {
    const { order, loaded } = this;
    installHost({ ...order, logger });
    const failure = new AbortController();
    const stop = AbortSignal.any([controls.stop, failure.signal]);
    const announced = new Announced(stop);
    const totals: Totals = new Map();
    // Replayed, for a run that begins after the reload.
    const reloads = new ReplaySubject<NamedRules>(1);
    const listening = loaded
      ? reloadedRules(controls.reloads, loaded, order, logger).subscribe(reloads)
      : controls.reloads.subscribe(() => logger.warn({ type: 'notReloaded' }, 'A module has no rule sets to reload.'));
    try {
      const plans: Plan[] = loaded
        ? planConfig(loaded, { order, logger, reloads, totals })
        : [await planModule(order, announced, stop)];
      this.#jobs = plans.map((plan) => new Job(plan, stop, logger, order.untilCaughtUp));
      await together(
        this.#jobs.map((job) => job.run()),
        failure,
        logger,
      );
      return totals;
    } finally {
      listening.unsubscribe();
      announced.close();
    }
  }
}
