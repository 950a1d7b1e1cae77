import { ReplaySubject } from 'rxjs';
import { redact } from '../../azure/redact.js';
import type { NamedRules } from '../../config/assembly/site.js';
import type { LoadedConfig } from '../../config/load.js';
import { installHost } from '../../support/host.js';
import type { Logger } from '../../support/logger.js';
import type { Watched } from '../monitor/reading.js';
import { Announced } from './announced.js';
import { planConfig, reloadedRules } from './config-jobs.js';
import { Job, type Plan } from './job.js';
import { planModule } from './module-job.js';
import type { Controls, Order } from './order.js';
import { type Reword, rewordedError, rewordedHealth, rewordedLogger } from './reworded.js';
import { together } from './together.js';
import type { Totals } from './totals.js';

/** Runs a file's pipelines on this thread. All that they say is put in that file's terms, without its secrets. */
export class Replica {
  readonly #reword: Reword;
  #jobs: readonly Job[] = [];

  /** @param loaded Undefined for a module. */
  constructor(
    private readonly order: Order,
    private readonly loaded: LoadedConfig | undefined,
  ) {
    this.#reword = loaded?.findings.reword ?? redact;
  }

  sources(): readonly Watched[] {
    return this.#jobs.flatMap((job) => job.watched()).map((source) => rewordedHealth(source, this.#reword));
  }

  /** Adds to the totals, however it ends. */
  run(controls: Controls, logger: Logger, totals: Totals): Promise<void> {
    return this.#run(controls, rewordedLogger(logger, this.#reword), totals).catch((error: unknown) => {
      throw rewordedError(error, this.#reword);
    });
  }

  async #run(controls: Controls, logger: Logger, totals: Totals): Promise<void> {
    const { order, loaded } = this;
    installHost({ ...order, logger });
    const failure = new AbortController();
    const stop = AbortSignal.any([controls.stop, failure.signal]);
    const announced = new Announced(stop, totals);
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
      const tasks = loaded?.dialect?.runsInTurn ? [inTurn(this.#jobs)] : this.#jobs.map((job) => job.run());
      await together(tasks, failure, logger);
    } finally {
      listening.unsubscribe();
      await announced.close();
    }
  }
}

async function inTurn(jobs: readonly Job[]): Promise<void> {
  for (const job of jobs) await job.run();
}
