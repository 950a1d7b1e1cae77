import type { Clock } from '../../support/clock.js';
import type { Start } from '../options.js';
import { backlogOf, bookmarkAfter, bookmarkAt } from './cursor.js';
import type { PartitionRange, Position, Transport } from './transport.js';

/** For `stopWhenCaughtUp`: where each partition ended as the run began, and which have been read that far. */
export class FinishLine {
  readonly #crossed: Set<string> = new Set();
  #isChecking: boolean = false;

  /** @param ends A partition that was added since has none. It is read, but not waited for. */
  private constructor(
    private readonly transport: Transport,
    readonly ends: ReadonlyMap<string, PartitionRange>,
    readonly drawnAt: number,
    private readonly onFinish: () => void,
  ) {}

  static async draw(transport: Transport, clock: Clock, onFinish: () => void): Promise<FinishLine> {
    const { client } = transport;
    const ids = await client.partitionIds();
    const ends = await Promise.all(ids.map(async (id) => [id, await client.partitionRange(id)] as const));
    return new FinishLine(transport, new Map(ends), clock.now(), onFinish);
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
    if (this.#isChecking) return;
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
