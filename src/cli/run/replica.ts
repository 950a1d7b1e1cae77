import { concatMap, ReplaySubject } from 'rxjs';
import { redact } from '../../azure/redact.js';
import type { NamedRules } from '../../config/assembly/site.js';
import type { LoadedConfig } from '../../config/load.js';
import { namingFile, type Reword, rewordedLogger } from '../../config/wording.js';
import { messageOf, RxhubError } from '../../support/errors.js';
import { installHost } from '../../support/host.js';
import type { Logger } from '../../support/logger.js';
import type { Reading } from '../monitor/readings.js';
import { Announced } from './announced.js';
import { Job, type Plan } from './job.js';
import { failureOf } from './messages.js';
import { type Controls, isToEnd, type Order } from './order.js';
import { planConfig, planModule, reloadRules } from './plans.js';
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

  readings(): Reading[] {
    const readings = this.#jobs.flatMap((job) => job.readings());
    return readings.map(({ health: { status, problems }, ...snapshot }) => ({
      ...snapshot,
      health: { status, problems: problems.map((problem) => this.#reword(problem)) },
    }));
  }

  /** Adds to the totals, however it ends. */
  run(controls: Controls, logger: Logger, totals: Totals): Promise<void> {
    return this.#run(controls, rewordedLogger(logger, this.#reword), totals).catch((error: unknown) => {
      const { code, kind, message } = failureOf(error);
      throw new RxhubError(code, namingFile(this.#reword(message), this.order.file), { kind });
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
    const reloaded = controls.reloads.pipe(concatMap(() => reloadRules(loaded, order, logger)));
    const listening = reloaded.subscribe((rules) => rules && reloads.next(rules));
    try {
      const plans: Plan[] = loaded
        ? planConfig(loaded, order, { logger, workers: order.workers, reloads, hangups: controls.reloads }, totals)
        : [await planModule(order, announced, stop)];
      this.#jobs = plans.map((plan) => new Job(plan, stop, logger, isToEnd(order)));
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

/** Waits for all the tasks. The first to fail aborts `failure`, so that the others drain, and is thrown when they have. */
export async function together(tasks: Promise<void>[], failure: AbortController, logger: Logger): Promise<void> {
  const fail = (error: unknown): void => {
    if (!failure.signal.aborted) failure.abort(error);
    else if (messageOf(error) !== messageOf(failure.signal.reason)) logger.error({ type: 'failed' }, messageOf(error));
  };
  await Promise.all(tasks.map((task) => task.catch(fail)));
  failure.signal.throwIfAborted();
}
