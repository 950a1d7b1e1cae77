import { backoffMs, type RetryOptions } from '../../support/retry.js';

/**
 * How many attempts may run at once. When the service says that it is busy, all of them pause and their number is
 * halved; then it grows by one for each round of successes.
 */
export class Slots {
  readonly #retry: RetryOptions;
  readonly #onResume: () => void;
  #limit: number;
  #busy: number = 0;
  #pausesInARow: number = 0;
  #pause: NodeJS.Timeout | undefined;

  constructor(
    readonly max: number,
    retry: RetryOptions,
    onResume: () => void,
  ) {
    this.#limit = max;
    this.#retry = retry;
    this.#onResume = onResume;
  }

  get hasFree(): boolean {
    return this.#pause === undefined && this.#busy + 1 <= this.#limit;
  }

  acquire(): void {
    this.#busy++;
  }

  release(): void {
    this.#busy--;
  }

  succeeded(): void {
    if (this.#pause !== undefined) return;
    this.#pausesInARow = 0;
    this.#limit = Math.min(this.max, this.#limit + 1 / this.#limit);
  }

  /** Attempts that were refused together count as one refusal. */
  throttled(): void {
    if (this.#pause !== undefined) return;
    this.#limit = Math.max(1, Math.min(this.#limit, this.#busy) / 2);
    const resume = (): void => {
      this.#pause = undefined;
      this.#onResume();
    };
    this.#pause = setTimeout(resume, backoffMs(++this.#pausesInARow, this.#retry));
  }

  close(): void {
    clearTimeout(this.#pause);
  }
}
