import { ignoreElements, lastValueFrom, type Observable, takeUntil, tap } from 'rxjs';
import type { Schedule } from '../../config/assembly/schedule.js';
import type { LifecycleEvent } from '../../engine/lifecycle.js';
import type { Source } from '../../engine/source.js';
import { healthOf } from '../../engine/status.js';
import { sleep, systemClock } from '../../support/clock.js';
import { hasCode, messageOf } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';
import { backoffMs } from '../../support/retry.js';
import { type Reading, read } from '../monitor/readings.js';

export interface Plan {
  readonly name: string;
  readonly run: Observable<unknown>;
  readonly schedule?: Schedule | undefined;
  /** Runs once, before the wait for the first run. */
  readonly preparation?: Observable<unknown> | undefined;
  /** The codes of refusals that are not waited out. */
  readonly finalCodes?: readonly string[] | undefined;
  /** Those of its sources. */
  readonly events: Observable<LifecycleEvent>;
  sources(): readonly Source<unknown>[];
  /** Whether it would go on from where it was, if it were subscribed to again. */
  canResume(): boolean;
}

type State = { readonly name: 'running' | 'resting' | 'done' } | { readonly name: 'refused'; readonly problem: string };

const SIGN_IN_BACKOFF = { initialDelayMs: 1000, maxDelayMs: 30_000 };
/** A service waits for a key or a role, which may be minutes in coming. A run that is to end must say that it failed. */
const MAX_REFUSALS_TO_CATCH_UP = 3;
/** The clock may be set, or the machine suspended, during a long wait for a time of day. */
const MAX_NAP_MS = 60_000;

/** Keeps one pipeline going: to its end or on its schedule, and through a refused sign-in. */
export class Job {
  #state: State = { name: 'resting' };

  constructor(
    private readonly plan: Plan,
    private readonly stop: AbortSignal,
    private readonly logger: Logger,
    private readonly isToEnd: boolean,
  ) {}

  /** A source that has stopped on purpose is not unwell for that. One with no budget is another worker's to read. */
  readings(): Reading[] {
    const state = this.#state;
    const readings = this.plan
      .sources()
      .map(read)
      .filter(({ maxBufferBytes }) => maxBufferBytes > 0);
    if (state.name === 'running') return readings;
    const refusal = state.name === 'refused' ? ({ status: 'starting', problems: [state.problem] } as const) : undefined;
    return readings.map((reading) => ({ ...reading, health: refusal ?? healthOf('running', reading.health.problems) }));
  }

  async run(): Promise<void> {
    const { run, schedule, preparation } = this.plan;
    if (preparation) await this.#runOnce(preparation);
    if (!schedule || schedule.startsAtOnce) await this.#runOnce(run);
    while (schedule && (await this.#rest(schedule))) await this.#runOnce(run);
    this.#state = { name: 'done' };
  }

  async #runOnce(run: Observable<unknown>): Promise<void> {
    const maxRefusals = this.isToEnd ? MAX_REFUSALS_TO_CATCH_UP : Number.POSITIVE_INFINITY;
    // A sink tries to open again by itself, so that a source which cannot be read twice loses nothing.
    let opens = 0;
    const hopeless = this.plan.events.pipe(
      tap((event) => {
        if (event.type !== 'retrying') return;
        if (this.#isFinal(event.error)) throw event.error;
        if (event.operation !== 'open' || !isRefusal(event.error)) return;
        opens = event.attempt;
        if (opens >= maxRefusals) throw event.error;
      }),
      ignoreElements(),
    );
    for (let attempt = 1; !this.stop.aborted; attempt++) {
      this.#state = { name: 'running' };
      try {
        return void (await lastValueFrom(run.pipe(takeUntil(hopeless)), { defaultValue: undefined }));
      } catch (error) {
        if (!isRefusal(error) || this.#isFinal(error) || !this.plan.canResume()) throw error;
        if (Math.max(attempt, opens) >= maxRefusals) throw error;
        const delayMs = backoffMs(attempt, SIGN_IN_BACKOFF);
        this.#state = { name: 'refused', problem: messageOf(error) };
        const fields = { source: this.plan.name, type: 'refused', code: error.code, attempt, delayMs };
        this.logger.error(fields, `${messageOf(error)} Trying again in ${delayMs} ms.`);
        await sleep(systemClock, delayMs, this.stop);
      }
    }
  }

  #isFinal(error: unknown): boolean {
    return this.plan.finalCodes?.some((code) => hasCode(error, code)) ?? false;
  }

  /** False if there is to be no further run. */
  async #rest({ now, next }: Schedule): Promise<boolean> {
    const due = next(now());
    if (this.stop.aborted || !Number.isFinite(due)) return false;
    this.#state = { name: 'resting' };
    const { name: source } = this.plan;
    const at = new Date(next(systemClock.wallTime())).toISOString();
    this.logger.info({ source, type: 'resting', at }, `The next run of ${source} is at ${at}.`);
    while (due > now() && !this.stop.aborted) await sleep(systemClock, Math.min(due - now(), MAX_NAP_MS), this.stop);
    return !this.stop.aborted;
  }
}

/** By its members, since a module's error may be of another copy of the library. */
function isRefusal(error: unknown): error is Error & { readonly code?: string } {
  return error instanceof Error && 'kind' in error && error.kind === 'access' && !hasCode(error, 'file-unwritable');
}
