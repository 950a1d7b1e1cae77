import type { Timer } from '../../support/clock.js';
import { Heap } from '../../support/heap.js';
import type { Stoppable } from '../actor.js';
import type { FinishLine } from '../reading/finish-line.js';
import { type HubEvent, POLL_SPACING_MS } from '../reading/transport.js';
import type { Run } from '../run.js';
import { positionOf } from '../tracking/delivery.js';
import type { Keeper } from '../upstream.js';
import type { StateCommitter } from './state-committer.js';
import type { States } from './states.js';
import type { Timeline } from './timeline.js';
import type { Tributary } from './tributary.js';

/** A turn is short, since the steps' own work shares the event loop with it. */
const TURN_MS = 20;
const MIN_POLL_INTERVAL_MS = 200;
const MAX_NAP_MS = 5000;

export interface MergeTask {
  readonly run: Run<unknown>;
  readonly states: States;
  readonly marginMs: number;
  /** The whole hub's, since the service rations polls by consumer group. */
  readonly partitionCount: number;
  readonly finishLine: FinishLine | undefined;
}

class Order extends Heap<Tributary> {
  override isBefore(one: Tributary, other: Tributary): boolean {
    return one.time < other.time || (one.time === other.time && one.rank < other.rank);
  }
}

/**
 * Admits the events of a timeline's partitions in the order of their enqueued times, and moves its clock. An event
 * waits until every other partition has a later one, or is known to have had none for the margin after it.
 */
export class Merge implements Stoppable, Keeper {
  problem: string | undefined;
  readonly #tributaries: Tributary[] = [];
  /** Those that have news, or that this turn took from. */
  readonly #touched: Set<Tributary> = new Set();
  readonly #pollIntervalMs: number;
  /** With `stopWhenCaughtUp`: the latest event that was there as the run began. */
  #lastWanted: number = Number.NEGATIVE_INFINITY;
  #isOver: boolean = false;
  #nap: Timer | undefined;
  /** Set while the clock stands still at `time`, though something is due. */
  #held: { readonly time: number; reportAt: number } | undefined;

  constructor(
    private readonly task: MergeTask,
    private readonly timeline: Timeline,
    private readonly committer: StateCommitter,
  ) {
    this.#pollIntervalMs = Math.max(MIN_POLL_INTERVAL_MS, task.partitionCount * POLL_SPACING_MS);
    task.run.keepers.add(this);
  }

  add(tributary: Tributary): void {
    tributary.partition.tenure.line = this.timeline;
    this.#tributaries.push(tributary);
  }

  wake(tributary?: Tributary): void {
    if (this.#isOver) return;
    if (tributary) this.#touched.add(tributary);
    this.task.run.budget.nextTurn(this.#takeTurn);
  }

  async drain(): Promise<void> {
    void this.stop();
    for (const { partition } of this.#tributaries) void partition.tenure.drain();
    await this.timeline.drain();
  }

  async stop(): Promise<void> {
    this.#isOver = true;
    this.#nap?.cancel();
    this.task.run.keepers.delete(this);
  }

  /** Where the clock ends. */
  get #limit(): number {
    const { finishLine, states } = this.task;
    if (!finishLine) return Infinity;
    const { isFinal, drawnAt, endTime } = finishLine;
    const caughtUp = isFinal ? Math.max(this.#lastWanted, states.hubTime.at(drawnAt)) : Infinity;
    return Math.min(caughtUp, (endTime?.getTime() ?? Infinity) - 1);
  }

  get #mayAdmit(): boolean {
    return !this.#isOver && this.task.run.isReading;
  }

  readonly #takeTurn = (): void => {
    if (!this.#mayAdmit) return;
    const first = this.#admit();
    const isAwaited = !first.next && first.partition.tenure.hasRoom;
    if (isAwaited) this.#touched.add(first);
    for (const tributary of this.#touched) this.#endTurnOf(tributary, isAwaited && tributary === first);
    this.#touched.clear();
    if (!this.#mayAdmit) return;
    const time = Math.min(first.time, this.#limit);
    const isStormy = this.timeline.isStormyAt(time);
    this.timeline.tick(time);
    // The steps wake us when they have done their part of a storm.
    if (isStormy) return;
    if (first.time > this.#limit) this.#finish();
    else if (first.next) this.#waitForRoom(first);
    else this.#waitForNews(first);
  };

  /** Gives the partition whose turn it is next. */
  #admit(): Tributary {
    const { run, finishLine } = this.task;
    const { timeline } = this;
    const order = new Order();
    const endsAt = run.clock.now() + TURN_MS;
    for (const tributary of this.#tributaries) {
      this.#refresh(tributary, finishLine);
      order.add(tributary);
    }
    for (let count = 1; ; count++) {
      const first = order.first as Tributary;
      const { tenure, inbox } = first.partition;
      const mayGoOn = this.#mayAdmit && tenure.hasRoom && !tenure.isChunkFull && !timeline.isCutDue;
      if (!first.next || !mayGoOn || (finishLine && first.time > this.#limit)) return first;
      if ((count % 8 === 0 && run.clock.now() >= endsAt) || timeline.isStormyAt(first.time)) return first;
      const event = inbox.shift() as HubEvent;
      if (!first.lastTaken) this.#touched.add(first);
      first.lastTaken = event;
      if (event.isMarker) timeline.changed();
      else run.admit(tenure, event, timeline.enter(first.time, event.byteLength));
      this.#refresh(first, finishLine);
      order.movedAt(0);
    }
  }

  #refresh(tributary: Tributary, finishLine: FinishLine | undefined): void {
    tributary.refresh();
    const { next, id, time } = tributary;
    if (next && finishLine?.isBefore(id, next)) this.#lastWanted = Math.max(this.#lastWanted, time);
  }

  #endTurnOf(tributary: Tributary, isAwaited: boolean): void {
    const last = tributary.lastTaken && positionOf(tributary.lastTaken);
    tributary.lastTaken = undefined;
    if (last) this.committer.moveTo(tributary.id, last, tributary.hubCreatedAt);
    tributary.partition.merged(last, isAwaited);
  }

  #finish(): void {
    if (this.task.finishLine?.endTime) this.timeline.closeWindows();
    void this.drain();
    for (const { id } of this.#tributaries) this.task.finishLine?.cross(id);
  }

  #waitForRoom({ partition: { tenure } }: Tributary): void {
    this.#noteHeld(undefined);
    if (tenure.hasRoom) this.wake();
    else tenure.awaitRoom(this.#takeTurn);
  }

  /** The hub is asked only when its answer would let something happen: an event, a timer, or the end. */
  #waitForNews(first: Tributary): void {
    const { run, states, marginMs } = this.task;
    const waiting = this.#tributaries.filter(({ next }) => next).map(({ time }) => time);
    const wanted = Math.min(this.timeline.nextDue, this.#limit, ...waiting);
    const untilUsefulMs = wanted + marginMs + 1 - states.hubTime.now();
    if (!first.partition.tenure.hasRoom) run.budget.wait(this.#takeTurn);
    this.#nap?.cancel();
    if (Number.isFinite(wanted)) {
      const napMs = untilUsefulMs > 0 ? Math.min(untilUsefulMs, MAX_NAP_MS) : MIN_POLL_INTERVAL_MS;
      this.#nap = run.clock.after(napMs, () => this.wake());
    }
    this.#noteHeld(untilUsefulMs <= 0 && first.time <= wanted ? first : undefined);
    if (untilUsefulMs > 0) return;
    for (const { next, time, askedAt, partition } of this.#tributaries) {
      const isDue = run.clock.now() - askedAt >= this.#pollIntervalMs;
      if (!next && time <= wanted && isDue && partition.isReadToEnd()) partition.poll();
    }
  }

  #noteHeld(holder: Tributary | undefined): void {
    const { run } = this.task;
    const { clock: time } = this.timeline;
    const now = run.clock.now();
    if (!holder || this.#held?.time !== time) {
      this.#held = holder && { time, reportAt: now + run.watchdog.intervalMs + 2 * this.#pollIntervalMs };
      this.problem = undefined;
    }
    if (!holder || !this.#held || now < this.#held.reportAt) return;
    const { id: partitionId } = holder;
    const message = `Partition ${partitionId} holds the clock, since it is unreachable or behind. Events and timers wait.`;
    const sequenceNumber = (holder.partition.tenure.finishedThrough?.sequenceNumber ?? -1) + 1;
    this.#held.reportAt = now + run.watchdog.timeoutMs;
    this.problem = message;
    run.report({ type: 'stalled', partitionId, cause: 'clock', sequenceNumber, message });
  }
}
