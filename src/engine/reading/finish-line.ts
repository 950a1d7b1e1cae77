import type { Clock } from '../../support/clock.js';
import type { Start } from '../options.js';
import { backlogOf, bookmarkAfter, bookmarkAt } from './cursor.js';
import { isEndKnown, type PeriodOptions } from './period.js';
import type { PartitionRange, Position, Transport } from './transport.js';

/** For a run that is to end: where each partition ended as it began, and which have been read far enough. */
export class FinishLine {
  readonly #crossed: Set<string> = new Set();
  #isChecking: boolean = false;

  /**
   * @param ends A partition that was added since has none. It is read, but not waited for.
   * @param isFinal False if `endPosition` was yet to come, so that events past `ends` are wanted too.
   */
  private constructor(
    private readonly transport: Transport,
    private readonly ends: ReadonlyMap<string, PartitionRange>,
    readonly drawnAt: number,
    readonly isFinal: boolean,
    readonly endTime: Date | undefined,
    private readonly onFinish: () => void,
  ) {}

  static async draw(
    transport: Transport,
    options: PeriodOptions,
    clock: Clock,
    onFinish: () => void,
  ): Promise<FinishLine> {
    const isFinal = isEndKnown(options, clock.wallTime());
    const { client } = transport;
    const ids = await client.partitionIds();
    const ends = await Promise.all(ids.map(async (id) => [id, await client.partitionRange(id)] as const));
    return new FinishLine(transport, new Map(ends), clock.now(), isFinal, options.endPosition, onFinish);
  }

  endOf(partitionId: string): PartitionRange | undefined {
    return this.isFinal ? this.ends.get(partitionId) : undefined;
  }

  /** Whether the event was there as the run began. */
  isBefore(partitionId: string, { sequenceNumber }: Position): boolean {
    return sequenceNumber <= (this.ends.get(partitionId)?.last.sequenceNumber ?? -1);
  }

  cross(partitionId: string): void {
    if (!this.ends.has(partitionId)) return;
    this.#crossed.add(partitionId);
    if (this.#crossed.size === this.ends.size) this.onFinish();
  }

  /** What we had read of a partition that we lost is not known to be delivered. */
  withdraw(partitionId: string): void {
    this.#crossed.delete(partitionId);
  }

  /** Another replica's partition has crossed when its checkpoint has. If that replica dies, we take over. */
  async checkOthers(isOurs: (partitionId: string) => boolean, startOf: (partitionId: string) => Start): Promise<void> {
    if (this.#isChecking || this.endTime) return;
    this.#isChecking = true;
    try {
      for (const [id, end] of this.ends) {
        if (isOurs(id) || this.#crossed.has(id)) continue;
        const checkpoint = await this.transport.group.load(id);
        const bookmark = checkpoint ? bookmarkAfter(checkpoint) : bookmarkAt(startOf(id), end);
        if (backlogOf(bookmark, end) === 0 && !isOurs(id)) this.cross(id);
      }
    } catch {
      // The group's own rounds report a store that is down, and the next check asks again.
    }
    this.#isChecking = false;
  }
}
