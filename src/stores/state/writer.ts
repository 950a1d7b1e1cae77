// One owner's writes to a unit. Why none can do harm, however late it lands:
// - A part has a name that is never used again, and means nothing until a head lists it.
// - A head replaces only the one that it was made from, and a new owner begins by replacing the head.
// - An object is deleted only if it was there before a write of our own head that does not list it. No later owner
//   existed then, and each later head is made from that one, so nobody will ever need it.
import type { StateFence, StateHeader, StoredActor, StoredState } from '../../engine/state/store.js';
import { withDeadline } from '../../support/deadline.js';
import { hasCode, RxhubError } from '../../support/errors.js';
import { Turns } from '../../support/turns.js';
import type { StateBackend } from './backend.js';
import { bytesOf, dueForMerge, replaced } from './compaction.js';
import { type Head, partsOf, type Segment } from './format.js';
import { writeSegment } from './segments.js';
import { exists, only, type Sorted, sort } from './sorted.js';
import type { TaggedHead, Unit } from './unit.js';

/** At this many, a commit waits for the compaction that it has outrun. */
const MAX_SEGMENTS = 48;
/** Merged segments stay until there are this many, or they outweigh the rest, so a reader seldom loses one. */
const MAX_RETIRED = 64;
const DELETED_AT_ONCE = 8;
const CLOSE_TIMEOUT_MS = 1000;

export class Writer implements StateFence {
  readonly place: string;
  readonly header: StateHeader | undefined;
  readonly actors: StoredState['actors'];
  readonly #owner: string | undefined;
  /** Writes of the head. A commit keeps its turn from its first part on, so a sweep never takes those for orphans. */
  readonly #turns: Turns = new Turns();
  #head: TaggedHead;
  #segmentCount: number = 0;
  #retired: Segment[] = [];
  /** A former owner, or a write of ours that failed, may have left parts behind. */
  #mayHaveOrphans: boolean = true;
  /** So that a failure which lasts is told once. */
  #isTidyingFailing: boolean = false;
  #tidying: Promise<void> | undefined;
  /** Why nothing more is written. */
  #ending: RxhubError | undefined;

  /** @param head As this owner's fence wrote it. */
  constructor(
    private readonly unit: Unit,
    head: TaggedHead,
    private readonly backend: StateBackend,
    private readonly onTidyingFailed: (error: unknown) => void,
  ) {
    ({ place: this.place, header: this.header, actors: this.actors } = unit.stateAt(head));
    this.#head = head;
    this.#owner = head.owner;
  }

  get minIntervalMs(): number | undefined {
    return this.backend.minIntervalMs;
  }

  async commit(header: StateHeader, changes: readonly StoredActor[]): Promise<void> {
    if (this.#head.segments.length >= MAX_SEGMENTS) await this.#tidy();
    try {
      await this.#turns.take(async () => {
        const segment = await this.#write(sort(changes, this.unit.pace));
        await this.#update(({ segments }) => {
          const isNew = segment.bytes > 0 && segments.at(-1)?.id !== segment.id;
          return { header, segments: isNew ? [...segments, segment] : segments };
        });
      });
    } catch (error) {
      this.#mayHaveOrphans = true;
      throw error;
    }
    void this.#tidy();
  }

  /** Rewrites the unit without that step, in place of any commit. */
  async dropStep(name: string): Promise<void> {
    const { header, segments } = this.#head;
    if (!header) return;
    const kept = await this.#write(only(this.unit.read(segments), (actor) => exists(actor) && actor.step !== name));
    const steps = header.steps.filter((step) => step.name !== name);
    await this.#update(() => ({ header: { ...header, steps }, segments: kept.bytes > 0 ? [kept] : [] }));
    await this.sweep();
  }

  /** Deletes what the head does not list. No merge may be under way. */
  async sweep(): Promise<void> {
    const { shelf } = this.unit;
    const names = await shelf.list();
    const { segments } = await this.#turns.take(() => this.#update(() => ({})));
    const needed = new Set(segments.flatMap(partsOf));
    const garbage = names.filter((name) => !needed.has(name));
    while (garbage.length > 0) {
      if (this.#ending) throw this.#ending;
      await Promise.all(garbage.splice(0, DELETED_AT_ONCE).map((name) => shelf.delete(name)));
    }
  }

  async close(): Promise<void> {
    // Whatever is left undone here, the next owner does.
    const briefly = (task: () => Promise<unknown> | undefined): Promise<unknown> =>
      withDeadline({ ms: CLOSE_TIMEOUT_MS, clock: this.unit.clock }, task).catch(() => {});
    await briefly(() => this.#tidying);
    await briefly(() => this.#turns.take(() => this.#update(() => ({ owner: undefined }))));
    this.#ending ??= this.#stolen();
  }

  #write(actors: Sorted): Promise<Segment> {
    return writeSegment(this.unit.shelf, `${this.#owner}-${++this.#segmentCount}`, actors, () => {
      return this.#ending ? Promise.reject(this.#ending) : this.unit.pace();
    });
  }

  /** `change` may be given a head that already has the change, if a write landed and its answer was lost. */
  #update(change: (head: Head) => Partial<Head>): Promise<Head> {
    return this.unit.untilSettled(async () => {
      if (this.#head.owner !== this.#owner) this.#ending ??= this.#stolen();
      if (this.#ending) throw this.#ending;
      const written = await this.unit.swap(this.#head, change(this.#head));
      this.#head = written ?? (await this.unit.head());
      return written;
    });
  }

  /** Never rejects. A failure is tried again after the next commit or, if it is fatal, fails that commit. */
  #tidy(): Promise<void> {
    this.#tidying ??= this.#mergeAndSweep()
      .catch((error: unknown) => this.#tidyingFailed(error))
      .finally(() => {
        this.#tidying = undefined;
      });
    return this.#tidying;
  }

  async #mergeAndSweep(): Promise<void> {
    const { segments } = this.#head;
    const inputs = dueForMerge(segments);
    if (inputs.length > 0) {
      const merged = this.unit.read(inputs);
      // That an actor is gone must be kept for as long as an older segment may have it.
      const output = await this.#write(inputs.length === segments.length ? only(merged, exists) : merged);
      await this.#turns.take(() => this.#update((head) => ({ segments: replaced(head.segments, inputs, output) })));
      this.#retired.push(...inputs);
    }
    const isLittered = this.#retired.length >= MAX_RETIRED || bytesOf(this.#retired) > bytesOf(this.#head.segments);
    if (!isLittered && !this.#mayHaveOrphans) return;
    this.#retired = [];
    this.#mayHaveOrphans = false;
    await this.sweep();
    this.#isTidyingFailing = false;
  }

  #tidyingFailed(error: unknown): void {
    this.#mayHaveOrphans = true;
    if (error instanceof RxhubError && error.kind === 'fatal') this.#ending ??= error;
    if (this.#ending || this.#isTidyingFailing || hasCode(error, 'state-changed')) return;
    this.#isTidyingFailing = true;
    this.onTidyingFailed(error);
  }

  #stolen(): RxhubError {
    const problem = `The state in ${this.place} belongs to another reader by now.`;
    return new RxhubError('partition-stolen', problem, { kind: 'weather' });
  }
}
