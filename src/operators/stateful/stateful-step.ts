// What actor, timeWindow and distinctValue share: a step that has a runner on each timeline of its source.
import { z } from 'zod';
import type { StoredStep } from '../../engine/state/store.js';
import type { StatefulStep, StepState, Timeline } from '../../engine/state/timeline.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import type { TrackedRecord } from '../../engine/tracking/record.js';
import type { Keeper } from '../../engine/upstream.js';
import { RxhubError } from '../../support/errors.js';
import { type Joint, type Stage, stage } from '../stage.js';
import type { RecordOperator } from '../step.js';
import { Runner, type Step } from './runner.js';
import type { Behaviour } from './turn.js';

export const stepName: z.ZodString = z.string().regex(/^\P{C}{1,100}$/u, 'expected up to 100 visible characters');
/** Up to a hundred years, so that a time plus a few of these is still a date. */
export const spanMs: z.ZodInt = z
  .int()
  .min(1)
  .max(100 * 365 * 86_400_000);

const ONE_SOURCE_CURE =
  'Put it in one pipe with its source, with no merge(), concat() or share() above it. To join hubs, relay them into one.';

export function statefulStep<T, S, U>(behaviour: Behaviour<T, S>): RecordOperator<T, U> {
  const start = (joint: Joint<Delivery<U>>): Stage<Delivery<T>> =>
    new Stateful(behaviour, joint as Joint<Delivery<unknown>>);
  return stage(`${behaviour.kind} "${behaviour.name}"`, start);
}

/** For a step whose actors are those of the records' keys. */
export function requireKey(record: TrackedRecord<unknown>): string | undefined {
  if (record.key === undefined) record.reject('It has no key. Give it one with groupByKey, or drop it first.');
  return record.wholeKey ?? record.key;
}

class Stateful<T, S> implements Stage<Delivery<T>>, Keeper, StatefulStep, Step<T, S> {
  readonly keeper: Keeper = this;
  readonly definition: StoredStep;
  readonly canMigrate: boolean;
  readonly lagMs: number;
  late: number = 0;
  isOpen: boolean = true;
  readonly #byTimeline: Map<object, Runner<T, S>> = new Map();
  #lastRunner: Runner<T, S> | undefined;
  #hasInputEnded: boolean = false;

  constructor(
    readonly behaviour: Behaviour<T, S>,
    readonly joint: Joint<Delivery<unknown>>,
  ) {
    const { name, kind, shape, version, migrate } = behaviour;
    this.definition = { name, kind, shape, version };
    this.lagMs = behaviour.lagMs;
    this.canMigrate = migrate !== undefined;
  }

  get busySince(): number | undefined {
    const times = [...this.#byTimeline.values()].flatMap(({ busySince }) => busySince ?? []);
    return times.length > 0 ? Math.min(...times) : undefined;
  }

  /** Two sources have no cut in common. */
  meet(): StatefulStep {
    if (this.joint.upstreams.size > 1) this.joint.fail(this.#twoSources());
    return this;
  }

  /** What is left of a run before a `retry()` is dropped. */
  join(timeline: Timeline, level: number): StepState {
    for (const earlier of this.#byTimeline.values()) {
      if (earlier.timeline.run === timeline.run) continue;
      earlier.close();
      earlier.purge(() => true);
      this.#forget(earlier);
    }
    const runner = new Runner(this, timeline, level);
    this.#byTimeline.set(timeline, runner);
    return runner;
  }

  next(delivery: Delivery<T>): void {
    const record = this.joint.take(delivery);
    if (!record) return;
    const runner = this.#runnerOn(record.tenure.line);
    if (runner && record.ticket && !runner.isClosed) runner.receive(record, record.ticket);
    else if (record.ticket && record.tenure.hasEnded) record.abandon();
    else throw this.#twoSources();
  }

  complete(): void {
    this.#hasInputEnded = true;
    for (const runner of this.#byTimeline.values()) runner.finish();
    this.rested();
  }

  purge(isGone: (record: TrackedRecord<T>) => boolean): void {
    for (const runner of this.#byTimeline.values()) {
      runner.purge(isGone);
      if (runner.isClosed) this.#forget(runner);
    }
  }

  close(): void {
    this.isOpen = false;
    for (const runner of this.#byTimeline.values()) runner.close();
  }

  countLate(): void {
    this.late++;
  }

  rested(): void {
    if (this.#hasInputEnded && ![...this.#byTimeline.values()].some(({ hasWork }) => hasWork)) this.joint.complete();
  }

  #runnerOn(line: object): Runner<T, S> | undefined {
    if (this.#lastRunner?.timeline !== line) this.#lastRunner = this.#byTimeline.get(line);
    return this.#lastRunner;
  }

  #forget({ timeline }: Runner<T, S>): void {
    this.#byTimeline.delete(timeline);
    this.#lastRunner = undefined;
  }

  #twoSources(): RxhubError {
    const problem = `${this.joint.name} keeps state, and so needs exactly one source, which it meets as it is subscribed to.`;
    return new RxhubError('state-needs-one-source', problem, { cure: ONE_SOURCE_CURE });
  }
}
