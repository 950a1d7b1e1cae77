import type { Timer } from '../../support/clock.js';
import { Deferred } from '../../support/deferred.js';
import type { StepSnapshot } from '../status.js';
import { Ledger, type LedgerEntry } from '../tracking/ledger.js';
import type { Tenure, TenureEnd } from '../tracking/tenure.js';
import type { Upstream } from '../upstream.js';
import type { StoredActor, StoredStep } from './store.js';
import { type Cut, type Gate, type Mark, Stretch, type Ticket } from './stretch.js';

/** One subscription to a stateful operator. */
export interface StatefulStep {
  /** What is stored with its actors. */
  readonly definition: StoredStep;
  readonly canMigrate: boolean;
  /** Records that came too late for it. */
  readonly late: number;
  /** Whether it is still subscribed, as it stays below a `retry()`. */
  readonly isOpen: boolean;
  /** How far its results trail its clock. */
  readonly lagMs: number;
  /** Set below a fan-out. Steps in different branches do not feed each other. */
  branch?: number | undefined;
  /** @param level How many stateful steps are above it. */
  join(timeline: Timeline, level: number): StepState;
}

/** One step's actors, on one timeline. */
export interface StepState {
  readonly size: Pick<StepSnapshot, 'keys' | 'bytes' | 'timers'>;
  /** When its first timer is due. */
  readonly nextDue: number;
  readonly hasChanges: boolean;
  /** Every mark so far has passed it. */
  readonly isIdle: boolean;
  /** Call before `load`, with a step that fits. */
  restore(stored: StoredStep): void;
  load(actor: StoredActor): void;
  get(key: string): unknown;
  /** Whether so many timers are due by then that cuts should be taken between them. */
  hasStormBy(time: number): boolean;
  /**
   * At most how much memory a cut would free or take. It stops counting past `mostBytes`.
   *
   * @param textBytes What the text of one event may take.
   */
  weigh(mostBytes: number, textBytes: number): number;
  /** A stretch has begun. */
  expect(stretch: Stretch): void;
  /** A gate above it is clear. */
  advance(): void;
  end(how: TenureEnd): void;
}

export interface TimelineRun extends Upstream {
  readonly isReading: boolean;
  beginTenure(partitionId: string): Tenure;
}

export interface TimelineSettings {
  /** The partition that timers' results name. */
  readonly partitionId: string;
  /** False for a file. Its clock stands still, and nothing in it is late. */
  readonly hasClock: boolean;
  /** Its input cannot be slowed, and may give all that it has within one turn of the event loop. */
  readonly isHot?: boolean | undefined;
  readonly cuts?: Cuts | undefined;
  /** A step has caught up, and may have set timers. */
  wake(): void;
}

/** Where cuts go, if state is kept. */
export interface Cuts {
  readonly intervalMs: number;
  begin(clock: number | undefined): Cut;
  /** All that was made before this cut is settled. */
  finishedThrough(cut: Cut): void;
}

/** The source's limit on state, which its timelines share. */
export interface StateLimit {
  readonly maxBytes: number;
  /** Ends the run if there is too much. */
  check(): void;
}

const UNSTORED_CUT_INTERVAL_MS = 1000;
/** Until a cut, state is not measured, and keeps alive the events that it holds parts of. */
const MAX_UNCUT_FRACTION = 1 / 4;
/** Of that, so that state which is nearly due for a cut is not weighed again and again. */
const MAX_WEIGHED_FRACTION = 1 / 2;
/** To weigh more would keep the event loop too long. */
const MAX_WEIGHED_BYTES = 32 * 2 ** 20;
/** The next routine cut waits this many times as long as the last took to encode. */
const REST_FACTOR = 4;

/**
 * One sequence of records with one clock and one state: a hub, a partition, or a source with no checkpoints. It gives
 * each record its place, marks the ticks and cuts between them, and knows when all before a cut is settled.
 */
export class Timeline {
  readonly states: readonly StepState[];
  /** For each step, how far its clock trails the marks: the lag of all the steps that feed it. */
  readonly delaysMs: readonly number[];
  /** The time of the latest event. A tick is not stored, since it may come from a wall clock that is wrong. */
  clock: number = Number.NEGATIVE_INFINITY;
  /** The time of the latest mark. */
  time: number = Number.NEGATIVE_INFINITY;
  ending: TenureEnd | undefined;
  readonly #ledger: Ledger<Cut | undefined> = new Ledger();
  readonly #entries: Map<Stretch, LedgerEntry<Cut | undefined>> = new Map();
  readonly #tenures: Tenure[] = [];
  #open: Stretch;
  #hasRecords: boolean = false;
  #isStormy: boolean = false;
  #places: number = 0;
  #lastCut: Cut | undefined;
  #cutAt: number = Number.NEGATIVE_INFINITY;
  #restsUntil: number = Number.NEGATIVE_INFINITY;
  #uncutBytes: number = 0;
  #isTooHeavy: boolean = false;
  #largestEventBytes: number = 0;
  #nextCut: Timer | undefined;
  #drained: Deferred | undefined;

  constructor(
    readonly run: TimelineRun,
    steps: readonly StatefulStep[],
    readonly limit: StateLimit,
    readonly settings: TimelineSettings,
  ) {
    this.delaysMs = steps.map((step, level) => delayOf(step, steps.slice(0, level)));
    this.states = steps.map((step, level) => step.join(this, level));
    this.#open = this.#beginStretch();
  }

  /** The time that a tick must reach for any timer to fire. */
  get nextDue(): number {
    return Math.min(...this.states.map(({ nextDue }, level) => nextDue + (this.delaysMs[level] as number)));
  }

  /** Every event counts as kept, until that would call for a cut. Most steps keep little, and to weigh costs far less. */
  get isCutDue(): boolean {
    const dueBytes = this.limit.maxBytes * MAX_UNCUT_FRACTION;
    if (this.#uncutBytes >= dueBytes && !this.#isTooHeavy)
      this.#weigh(Math.min(dueBytes * MAX_WEIGHED_FRACTION, MAX_WEIGHED_BYTES));
    return this.#isTooHeavy;
  }

  /**
   * Whether ticks must work off a storm of timers before an event of this time is admitted. An event would have them all
   * fire in one go, with no commit and no drain until the last was delivered. So a storm is noticed only while the steps
   * are idle: behind an event that is admitted already, every timer that is due must fire.
   */
  isStormyAt(time: number): boolean {
    const { states, delaysMs } = this;
    if (!this.#isIdle) return this.#isStormy;
    let level = 0;
    while (level < states.length && !states[level]?.hasStormBy(time - (delaysMs[level] as number))) level++;
    this.#isStormy = level < states.length;
    return this.#isStormy;
  }

  /** For an event that is about to be admitted. */
  enter(time: number, bytes: number): Ticket {
    if (time < this.clock || time < this.time) this.run.tally.behind++;
    else this.clock = time;
    this.#hasRecords = true;
    if (bytes > this.#largestEventBytes) this.#largestEventBytes = bytes;
    this.changed(bytes);
    return this.ticket(this.#open.gateAt(0), time);
  }

  ticket(gate: Gate, time: number): Ticket {
    return { gate, place: ++this.#places, time };
  }

  /** For the results of one step's timers, which no event holds. */
  beginTenure(): Tenure {
    const tenure = this.run.beginTenure(this.settings.partitionId);
    tenure.line = this;
    this.#tenures.push(tenure);
    if (this.ending) tenure.end(this.ending, 'ended');
    else if (this.#drained) void tenure.drain();
    return tenure;
  }

  /** There is something to cut: within an interval of the last cut. */
  changed(bytes: number = 0): void {
    this.#uncutBytes += bytes;
    if (this.#nextCut || this.ending || this.#drained) return;
    const intervalMs = this.settings.cuts?.intervalMs ?? UNSTORED_CUT_INTERVAL_MS;
    this.#cutNoSoonerThan(this.#cutAt + intervalMs);
  }

  /** A step has spent this long on a cut. One large state can take longer than the interval, and leave no time to read. */
  encoded(ms: number): void {
    this.#restsUntil = Math.max(this.#restsUntil, this.run.clock.now() + ms * REST_FACTOR);
  }

  /** No event that is yet to be admitted is earlier than `time`. */
  tick(time: number): void {
    this.time = time;
    if (this.isCutDue) this.cut();
    // A step that is busy must not pile up ticks. It wakes us when it has caught up.
    else if (this.#hasRecords || (time >= this.nextDue && this.#isIdle)) this.#mark('tick');
  }

  cut(): void {
    this.#mark('cut');
  }

  /** For the end of a period. No later run would emit its open windows. */
  closeWindows(): void {
    this.#mark('close');
  }

  /** Call once no more is admitted. Resolves when all is settled, or when the timeline ends. */
  drain(): Promise<void> {
    if (this.ending) return Promise.resolve();
    if (!this.#drained) {
      const drained = new Deferred();
      this.#mark(this.settings.cuts ? 'cut' : 'end');
      this.#drained = drained;
      // After the mark, since the windows that it closes may be the first to need a tenure.
      for (const tenure of this.#tenures) void tenure.drain();
      if (this.#ledger.isSettled) drained.resolve();
    }
    return this.#drained.promise;
  }

  /** No cut is finished from here on, since records may now be abandoned. */
  end(how: TenureEnd, reason: string): void {
    if (this.ending) return;
    this.ending = how;
    this.#nextCut?.cancel();
    for (const tenure of this.#tenures) tenure.end(how, reason);
    for (const state of this.states) state.end(how);
    this.#drained?.resolve();
  }

  get #isIdle(): boolean {
    return this.states.every(isIdle);
  }

  #weigh(mostBytes: number): void {
    // A record that has yet to reach a step may still be kept by it.
    const isAllTaken = this.#isIdle && !this.states.some((_, level) => this.#open.gateAt(level).hasRecords);
    let bytes = isAllTaken ? 0 : Infinity;
    for (const state of this.states)
      if (bytes <= mostBytes) bytes += state.weigh(mostBytes - bytes, 2 * this.#largestEventBytes);
    this.#isTooHeavy = bytes > mostBytes;
    if (!this.#isTooHeavy) this.#uncutBytes = bytes;
  }

  #cutNoSoonerThan(at: number): void {
    const { clock } = this.run;
    this.#nextCut = clock.after(Math.max(0, at - clock.now()), () =>
      this.#restsUntil > Math.max(at, clock.now()) ? this.#cutNoSoonerThan(this.#restsUntil) : this.cut(),
    );
  }

  #mark(kind: Mark['kind']): void {
    if (this.ending || this.#drained) return;
    const stretch = this.#open;
    const cut = kind === 'cut' ? this.#beginCut() : undefined;
    stretch.mark = { kind, time: this.time, isPartial: this.#isStormy, cut };
    this.#hasRecords = false;
    this.#entries.set(stretch, this.#ledger.track(this.#lastCut));
    this.#open = this.#beginStretch();
    stretch.gateAt(0).release();
  }

  #beginCut(): Cut | undefined {
    this.#nextCut?.cancel();
    this.#nextCut = undefined;
    this.#cutAt = this.run.clock.now();
    this.#uncutBytes = 0;
    this.#isTooHeavy = false;
    this.#largestEventBytes = 0;
    this.#lastCut = this.settings.cuts?.begin(Number.isFinite(this.clock) ? this.clock : undefined);
    return this.#lastCut;
  }

  #beginStretch(): Stretch {
    const stretch = new Stretch(this.states.length, this.#cleared);
    for (const state of this.states) state.expect(stretch);
    return stretch;
  }

  readonly #cleared = ({ stretch, level }: Gate): void => {
    // An abandoned record clears its gate too, and a step below a `retry()` would close its windows without it.
    if (this.ending) return;
    for (const state of this.states.slice(level)) state.advance();
    const entry = this.#entries.get(stretch);
    if (!entry || !stretch.isClearThrough(this.states.length) || this.ending) return;
    this.#entries.delete(stretch);
    this.#ledger.finish(entry);
    const cut = this.#ledger.finishedThrough;
    if (cut) this.settings.cuts?.finishedThrough(cut);
    if (this.#ledger.isSettled) this.#drained?.resolve();
  };
}

function isIdle(state: StepState): boolean {
  return state.isIdle;
}

function delayOf({ branch }: StatefulStep, earlier: readonly StatefulStep[]): number {
  const feeders = earlier.filter((step) => step.branch === undefined || step.branch === branch);
  return feeders.reduce((sum, { lagMs }) => sum + lagMs, 0);
}
