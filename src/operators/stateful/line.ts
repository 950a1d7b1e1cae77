import type { Mark, Stretch, Ticket } from '../../engine/state/stretch.js';
import type { TrackedRecord } from '../../engine/tracking/record.js';
import { RxhubError } from '../../support/errors.js';
import { Queue } from '../../support/queue.js';
import { Call } from './call.js';

/** A record that is no actor's message, or a stretch's mark. With neither, it only lets timers fire. */
export interface Passing<T> {
  readonly reach: number;
  readonly stretch: Stretch;
  readonly record?: TrackedRecord<T>;
  readonly mark?: Mark;
}

/** Before an entry takes effect, so do the timers that are due by its `reach`. */
export type Entry<T, S> = Call<T, S> | Passing<T>;

/** Past every timer, but short of where none is due. */
const END = Number.MAX_VALUE;
const ORDER_CURE = 'A stock operator such as mergeMap() has changed it: use flatMapValue(), which keeps it.';

/** What waits for one step on one timeline: its records and the marks between them, in the order of the log. */
export class Line<T, S> {
  readonly entries: Queue<Entry<T, S>> = new Queue();
  /** The time of the latest record. */
  time: number = Number.NEGATIVE_INFINITY;
  /** That of the last entry before any end. */
  reach: number = Number.NEGATIVE_INFINITY;
  /** Once the input has ended with no store behind it, every timer fires. */
  hasEnded: boolean = false;
  /** Stretches whose marks have not joined the line. The last is still open. */
  readonly #coming: Queue<Stretch> = new Queue();
  #lastPlace: number = 0;
  #lastIndex: number = 0;

  constructor(
    private readonly label: string,
    private readonly level: number,
    readonly delayMs: number,
    private readonly isWindow: boolean,
  ) {}

  /** Every mark so far has been through it. */
  get isIdle(): boolean {
    return this.entries.length === 0 && this.#coming.length === 1;
  }

  expect(stretch: Stretch): void {
    this.#coming.push(stretch);
  }

  /** Takes in the marks that no record is in front of any more. */
  advance(): void {
    while (this.#coming.first?.isClearThrough(this.level)) this.#takeMark();
  }

  /** Call for each record, before it joins or takes effect. The marks before it join. */
  arrived(record: TrackedRecord<T>, { gate, place, time }: Ticket): void {
    const { stretch } = gate;
    if (place < this.#lastPlace || (place === this.#lastPlace && record.index < this.#lastIndex)) {
      const problem = `Records came to ${this.label} out of the order of the log.`;
      throw new RxhubError('out-of-order', problem, { cure: ORDER_CURE });
    }
    this.#lastPlace = place;
    this.#lastIndex = record.index;
    while (this.#coming.first !== stretch) this.#takeMark();
    this.time = Math.max(this.time, time);
    this.#reachTo(this.time);
  }

  /** For the record that has just arrived. */
  entryFor(record: TrackedRecord<T>, key: string | undefined, stretch: Stretch): Entry<T, S> {
    const { time, reach } = this;
    return key === undefined ? { reach, stretch, record } : new Call(key, time, reach, stretch, record, undefined);
  }

  /** For an input that ends before its source does, as after a `take`. */
  end(): void {
    if (!this.hasEnded) this.entries.push({ reach: END, stretch: this.#coming.first as Stretch });
    this.hasEnded = true;
  }

  /** It starts afresh whenever the line is empty, so that a tick from a clock that was fast is forgotten. */
  #reachTo(time: number): number {
    this.reach = this.entries.length === 0 ? time : Math.max(this.reach, time);
    return this.reach;
  }

  #takeMark(): void {
    const stretch = this.#coming.shift() as Stretch;
    const mark = stretch.mark as Mark;
    const isClose = mark.kind === 'close';
    // Windows that have closed hold nothing back, so there is no delay to wait out.
    const reach = this.#reachTo(Math.max(mark.time - (isClose ? 0 : this.delayMs), this.time));
    const isEnd = mark.kind === 'end' || (isClose && this.isWindow);
    this.hasEnded ||= isEnd;
    this.entries.push({ reach: isEnd ? END : reach, stretch, mark });
  }
}
