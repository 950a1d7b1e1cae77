/** A source's budget, as those that it shares with see it. */
export interface Member {
  /** The most that it may ever take. */
  readonly maxBytes: number;
  /** What it needs to keep all that it has now. */
  readonly claimedBytes: number;
  /** Has it ask for its limit again. */
  refresh(): void;
}

/** Of an even part. The rest of the budget goes to whoever has a use for it. */
const GUARANTEED_FRACTION = 1 / 2;

/**
 * One budget for several sources. Each running source is sure of half an even part, whatever the others hold, and may
 * take what they leave. As a source fills only part of its limit, those that stay busy come to hold equal parts.
 */
export class SharedBudget {
  readonly #members: Set<Member> = new Set();

  /**
   * @param sourceBytes The most that one source takes, before it is divided among workers.
   * @param ownBytes What this thread's sources have between them.
   * @internal
   */
  constructor(
    readonly sourceBytes: number,
    private readonly ownBytes: number,
  ) {}

  /** @internal */
  get size(): number {
    return Math.max(1, this.#members.size);
  }

  /** @internal */
  join(member: Member): void {
    this.#members.add(member);
    for (const each of this.#members) each.refresh();
  }

  /** @internal */
  leave(member: Member): void {
    this.#members.delete(member);
    for (const each of this.#members) each.refresh();
  }

  /** @internal */
  limitsOf(member: Member): { readonly limitBytes: number; readonly evenBytes: number } {
    // A source that one worker reads alone has the other workers' parts too.
    const totalBytes = Math.max(this.ownBytes, member.maxBytes);
    const evenBytes = totalBytes / this.size;
    const sureBytes = evenBytes * GUARANTEED_FRACTION;
    let leftBytes = totalBytes;
    for (const other of this.#members) if (other !== member) leftBytes -= Math.max(sureBytes, other.claimedBytes);
    const capped = (bytes: number): number => Math.min(member.maxBytes, Math.ceil(bytes));
    return { limitBytes: capped(Math.max(sureBytes, leftBytes)), evenBytes: capped(evenBytes) };
  }
}
