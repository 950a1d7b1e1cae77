import type { StateStore, StoredState } from '../../engine/state/store.js';
import { type Clock, TimeSlice } from '../../support/clock.js';
import { messageOf } from '../../support/errors.js';
import { Turns } from '../../support/turns.js';
import { type StateBackend, withTimeLimits } from './backend.js';
import type { Head } from './format.js';
import type { Pace } from './sorted.js';
import { NO_HEAD, type TaggedHead, Unit } from './unit.js';
import { Writer } from './writer.js';

/** Shorter than the engine's own, since the two add up. */
const SLICE_MS = 8;

/**
 * One consumer group's state, on any backend. A commit writes its changes as a segment, and then swaps in a head that
 * lists it. It does no I/O of its own, and takes all time and chance from the clock.
 */
export class Journal implements StateStore {
  readonly #backend: StateBackend;
  readonly #pace: Pace;

  /** @param warn Hears of failures in the background, which are tried again. */
  constructor(
    backend: StateBackend,
    private readonly clock: Clock,
    private readonly warn: (message: string) => void = () => {},
  ) {
    this.#backend = withTimeLimits(backend, clock);
    const slice = new TimeSlice(clock, () => {}, SLICE_MS);
    // One at a time, or many would be told that there is time left before any has used it.
    const turns = new Turns();
    this.#pace = () =>
      turns.take(async () => {
        while (!slice.hasTimeLeft()) await new Promise<void>((resolve) => clock.nextTurn(resolve));
      });
  }

  async units(): Promise<string[]> {
    const units = await this.#backend.units();
    const heads = await Promise.all(units.map((unit) => this.#unit(unit).head()));
    return units.filter((_, index) => heads[index]?.header);
  }

  head(name: string): Promise<Head> {
    return this.#unit(name).checkedHead();
  }

  async read(name: string): Promise<StoredState> {
    const unit = this.#unit(name);
    return unit.stateAt(await unit.checkedHead());
  }

  async fence(name: string, requireOwnership: () => Promise<void>): Promise<Writer> {
    const unit = this.#unit(name);
    await unit.checkedHead();
    return this.#takeOver(unit, async () => {
      const head = await unit.head();
      await requireOwnership();
      return head;
    });
  }

  /** Voids every fence, and rewrites the unit without one step. */
  async drop(name: string, step: string): Promise<void> {
    const writer = await this.fence(name, async () => {});
    await writer.dropStep(step).finally(() => writer.close());
  }

  /** Voids every fence, and deletes the unit's state without reading it. An empty head stays, to keep them void. */
  async erase(name: string): Promise<void> {
    const unit = this.#unit(name);
    const writer = await this.#takeOver(unit, async () => ({ ...NO_HEAD, tag: (await unit.shelf.readHead())?.tag }));
    await writer.sweep().finally(() => writer.close());
  }

  async #takeOver(unit: Unit, readBase: () => Promise<TaggedHead>): Promise<Writer> {
    const head = await unit.untilSettled(async () => {
      const base = await readBase();
      const owner = `${base.revision}-${Math.floor(this.clock.random() * 2 ** 48).toString(36)}`;
      return unit.swap(base, { owner });
    });
    const warn = (error: unknown): void => this.warn(`The stored state could not be compacted: ${messageOf(error)}`);
    return new Writer(unit, head, this.#backend, warn);
  }

  #unit(name: string): Unit {
    return new Unit(this.#backend.shelf(name), this.clock, this.#pace);
  }
}
