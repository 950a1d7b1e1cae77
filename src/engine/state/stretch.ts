// How ticks and cuts travel in order with the records, though the pipe carries nothing else.
//
// The log is divided into stretches, and each ends in a mark. A gate counts the records of one stretch that are above
// one stateful step. The mark reaches that step when the gates above it are clear, or when a later record does.
import type { StoredActor, StoredPosition, StoredStep } from './store.js';

/** What all stateful steps have changed since the last cut, and the position that this is the result of. */
export interface Cut {
  readonly clock: number | undefined;
  readonly positions: readonly StoredPosition[];
  /** Each step adds itself and its changes as the mark passes it. */
  readonly steps: StoredStep[];
  add(change: StoredActor): void;
}

export interface Mark {
  /**
   * - `tick`: timers that are due fire.
   * - `cut`: after that, what has changed is encoded. That is so with no store too, since it measures the state.
   * - `end`: the input has ended and no state is kept, so every timer fires.
   * - `close`: a period has ended, so every window is emitted. Other timers that are due after it never fire.
   */
  readonly kind: 'tick' | 'cut' | 'end' | 'close';
  /** No later event has an earlier time. */
  time: number;
  /** A step may leave some of the timers that are due for a later mark. It then lowers `time`. */
  readonly isPartial: boolean;
  readonly cut: Cut | undefined;
}

export class Stretch {
  /** One above each stateful step, and one below the last. */
  readonly gates: readonly Gate[];
  mark: Mark | undefined;

  constructor(steps: number, onClear: (gate: Gate) => void) {
    this.gates = Array.from({ length: steps + 1 }, (_, level) => new Gate(this, level, onClear));
  }

  /** None of its records is above this level any more. At the last, all that it made is settled. */
  isClearThrough(level: number): boolean {
    return this.gates.every((gate) => gate.level > level || gate.isClear);
  }

  gateAt(level: number): Gate {
    return this.gates[level] as Gate;
  }
}

export class Gate {
  /** Its live records, and one more until the mark has passed the step before. */
  #holds: number = 1;

  constructor(
    readonly stretch: Stretch,
    readonly level: number,
    private readonly onClear: (gate: Gate) => void,
  ) {}

  get isClear(): boolean {
    return this.#holds === 0;
  }

  /** For a stretch that is still open. */
  get hasRecords(): boolean {
    return this.#holds > 1;
  }

  hold(): void {
    this.#holds++;
  }

  release(): void {
    if (--this.#holds === 0) this.onClear(this);
  }
}

/** A record's place in the log, in a pipeline that has state. Records that are made from it share it. */
export interface Ticket {
  readonly gate: Gate;
  /** It grows from one record to the next. */
  readonly place: number;
  /** In ms, by the log's clock. */
  readonly time: number;
}
