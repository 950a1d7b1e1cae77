/** The transfers that a rhea session admits at a time. More credit than this would buy nothing. */
export const MAX_CREDIT: number = 2048;

const FIRST_WINDOW = 4;
/** Until an event has been seen, each is taken to be as large as the service allows. */
const UNSEEN_EVENT_BYTES = 2 ** 20;
/** How much of the size estimate survives one smaller event. */
const SIZE_MEMORY = 63 / 64;
/** A link that uses half of its window within this time is busy. */
const BUSY_MS = 1000;

/**
 * Turns room in bytes into link credit, which counts events.
 *
 * Credit cannot be taken back, and any of it may be spent on a 1 MB event. So a link holds no more than its room
 * divided by the size of recent events, and no more than it uses in a few seconds: the window doubles while the link is
 * busy and halves while it trickles.
 */
export class Credit {
  /** The room that was last announced, less what has come since. */
  freeBytes: number = 0;
  #window = FIRST_WINDOW;
  #outstanding = 0;
  #eventBytes: number | undefined;
  #usedSinceResize = 0;
  #resizedAt: number | undefined;

  /** Records that `events` have come, with `bytes` between them. */
  spend(events: number, bytes: number, nowMs: number): void {
    this.#outstanding = Math.max(0, this.#outstanding - events);
    this.freeBytes -= bytes;
    const seen = Math.max(1, bytes / events);
    const excess = Math.max(0, (this.#eventBytes ?? 0) - seen);
    // Larger events count at once and smaller ones slowly, since only too low a guess can overshoot.
    this.#eventBytes = seen + excess * SIZE_MEMORY ** events;
    this.#resize(events, nowMs);
  }

  /** The credit to add now, which then counts as outstanding. It is none until half is spent, to save flow frames. */
  grant(): number {
    if (this.freeBytes <= 0) return 0;
    const fitting = Math.floor(this.freeBytes / (this.#eventBytes ?? UNSEEN_EVENT_BYTES));
    const target = Math.max(1, Math.min(fitting, this.#window));
    if (this.#outstanding > target / 2) return 0;
    const added = target - this.#outstanding;
    this.#outstanding = target;
    return added;
  }

  #resize(events: number, nowMs: number): void {
    this.#resizedAt ??= nowMs;
    this.#usedSinceResize += events;
    if (this.#usedSinceResize < this.#window / 2) return;
    const wanted = nowMs - this.#resizedAt <= BUSY_MS ? this.#window * 2 : Math.floor(this.#window / 2);
    this.#window = Math.min(Math.max(wanted, FIRST_WINDOW), MAX_CREDIT);
    this.#usedSinceResize = 0;
    this.#resizedAt = nowMs;
  }
}
