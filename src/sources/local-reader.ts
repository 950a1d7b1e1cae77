// Reads what is not a hub: one partition, and no checkpoints.
import type { Failure, Reader, Run } from '../engine/run.js';
import type { Timeline } from '../engine/state/timeline.js';
import type { PartitionSnapshot } from '../engine/status.js';
import type { SourceEvent } from '../engine/tracking/delivery.js';
import type { Tenure } from '../engine/tracking/tenure.js';
import type { Timer } from '../support/clock.js';
import { MAX_TIMER_MS } from '../support/options.js';
import { type OnSettled, refuseUnstoredState, SettledValues } from './settled-values.js';

/**
 * What stateful steps take for the time.
 * - `arrival`: the time at which an event is admitted. Timers fire though none comes.
 * - `log`: the event's own enqueued time.
 * - `none`: the clock stands still until the input ends, so that the speed of reading changes nothing.
 */
export type LocalTime = 'arrival' | 'log' | 'none';

interface LocalManner<T> {
  readonly time?: LocalTime;
  readonly isHot?: boolean;
  readonly onSettled?: OnSettled<T> | undefined;
}

export abstract class LocalReader<T> implements Reader {
  protected readonly tenure: Tenure;
  private readonly time: LocalTime;
  readonly #settled: SettledValues<T> | undefined;
  readonly #timeline: Timeline | undefined;
  readonly #startedAt: number;
  #sealing: Timer | undefined;
  #alarm: Timer | undefined;

  constructor(
    protected readonly run: Run<T>,
    { time = 'arrival', isHot = false, onSettled }: LocalManner<T>,
  ) {
    if (onSettled) refuseUnstoredState(run);
    this.time = time;
    this.tenure = run.beginTenure('0', () => void this.#settled?.tell());
    this.#settled = onSettled && new SettledValues(this.tenure, onSettled);
    this.tenure.mayRunOut = true;
    const wake = (): void => this.#sealSoon();
    this.#timeline = run.states?.begin({ partitionId: '0', hasClock: time !== 'none', isHot, wake });
    this.tenure.line = this.#timeline ?? this.tenure;
    this.#startedAt = this.#now;
    run.tell({ type: 'started' });
  }

  abstract start(): void;

  /** Takes no more from the input. Resolves when all that it had taken is admitted. */
  protected abstract stopReading(): Promise<Failure | undefined>;

  async drain(): Promise<Failure | undefined> {
    const stopped = this.stopReading();
    // What is still admitted meanwhile may be waiting for room.
    this.run.flush('drain');
    const failure = await stopped;
    this.#tick();
    await Promise.all([this.tenure.drain(), this.#timeline?.drain()]);
    await this.#settled?.tell();
    return failure;
  }

  async stop(): Promise<void> {
    this.#sealing?.cancel();
    this.#alarm?.cancel();
    void this.stopReading();
  }

  partitions(): PartitionSnapshot[] {
    return [this.tenure.snapshot(this.run.isReading ? 'reading' : 'finished')];
  }

  /** Events that come in one turn of the event loop make one chunk. */
  protected admit(event: SourceEvent<T>): void {
    const { run, tenure } = this;
    if (run.isStopped) return;
    if (tenure.isChunkFull) tenure.seal();
    if (this.#timeline?.isCutDue) this.#timeline.cut();
    this.#sealSoon();
    this.#settled?.add(event);
    run.admit(tenure, event, this.#timeline?.enter(this.#timeOf(event), event.byteLength));
  }

  #timeOf(event: SourceEvent<T>): number {
    if (this.time === 'log') return event.enqueuedTime.getTime();
    return this.time === 'none' ? this.#startedAt : this.#now;
  }

  /** Monotonic, so that setting the clock changes nothing. */
  get #now(): number {
    return this.run.states?.hubTime.now() ?? 0;
  }

  #sealSoon(): void {
    if (this.run.isStopped) return;
    this.#sealing ??= this.run.clock.nextTurn(() => {
      this.#sealing = undefined;
      this.tenure.seal();
      this.#tick();
    });
  }

  #tick(): void {
    const timeline = this.#timeline;
    if (!timeline) return;
    timeline.tick(this.time === 'arrival' ? this.#now : timeline.clock);
    this.#alarm?.cancel();
    const dueInMs = timeline.nextDue - timeline.time;
    // A step that has yet to fire what is due wakes us when it has.
    if (this.time !== 'arrival' || dueInMs <= 0 || !this.run.isReading) return;
    this.#alarm = this.run.clock.after(Math.min(dueInMs, MAX_TIMER_MS), () => this.#tick());
  }
}

/** Called for each subscription. Each array is read whole, so keep it small. The signal aborts when reading stops. */
export type Read<T> = (signal: AbortSignal) => AsyncIterable<readonly SourceEvent<T>[]>;

interface ReadManner<T> extends LocalManner<T> {
  /**
   * For a `read` that has taken more from its input than it has given. When the signal aborts it must give the rest and
   * end, without waiting for further input. A drain waits for that.
   */
  readonly readsAhead?: boolean;
}

/** Asks for more only while there is room. */
export abstract class PacedReader<T> extends LocalReader<T> {
  readonly #stopping: AbortController = new AbortController();
  #ended: Promise<Failure | undefined> | undefined;

  constructor(
    run: Run<T>,
    protected readonly manner: ReadManner<T> = {},
  ) {
    super(run, manner);
  }

  /** Admits the input, and calls `waitForTurn` whenever it `mustWait`. The signal aborts when reading stops. */
  protected abstract pull(signal: AbortSignal): Promise<void>;

  /** What was pulled is nowhere else, so a drain takes it in without waiting for room. */
  protected admitPulled(): void {}

  override start(): void {
    this.#ended = this.pull(this.#stopping.signal).then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
    void this.#ended.then((failure) => this.run.tell({ type: 'inputEnded', failure }));
  }

  protected override async stopReading(): Promise<Failure | undefined> {
    this.#stopping.abort();
    this.admitPulled();
    this.run.budget.wake();
    // A value that is on its way comes within this turn, unless the input is waiting for something.
    return this.manner.readsAhead
      ? this.#ended
      : new Promise((resolve) => this.run.clock.nextTurn(() => resolve(undefined)));
  }

  protected get mustWait(): boolean {
    const { run, tenure } = this;
    return run.isReading && (tenure.isChunkFull || !tenure.hasRoom);
  }

  /** Lets I/O and timers run, which an input that is always ready would starve. */
  protected async waitForTurn(): Promise<void> {
    const { run, tenure } = this;
    tenure.seal();
    await new Promise<void>((resume) => run.budget.nextTurn(resume));
    while (run.isReading && !tenure.hasRoom) await new Promise<void>((resume) => tenure.awaitRoom(resume));
  }
}

/** For an input that comes in lists of events. */
export class PullReader<T> extends PacedReader<T> {
  #pulled: Iterable<SourceEvent<T>> = [];

  constructor(
    run: Run<T>,
    private readonly read: Read<T>,
    manner: ReadManner<T> = {},
  ) {
    super(run, manner);
  }

  protected override async pull(signal: AbortSignal): Promise<void> {
    const { run } = this;
    for await (const events of this.read(signal)) {
      this.#pulled = events.values();
      for (const event of this.#pulled) {
        this.admit(event);
        if (this.mustWait) await this.waitForTurn();
      }
      if (this.manner.readsAhead ? run.isStopped : !run.isReading) return;
    }
  }

  protected override admitPulled(): void {
    for (const event of this.#pulled) this.admit(event);
  }
}
