export interface Ownership {
  readonly partitionId: string;
  /** Empty once it has been given up. */
  readonly ownerId: string;
  readonly renewedAt: number;
}

export interface BalanceInput {
  /** In the order in which we would like them. Replicas shuffle it, so that they reach for different ones. */
  readonly partitionIds: readonly string[];
  readonly ownerships: readonly Ownership[];
  readonly me: string;
  readonly now: number;
  readonly expiryMs: number;
  /** Partitions that were left to others in the last round. If they are still free, nobody is coming for them. */
  readonly leftBefore: ReadonlySet<string>;
}

export interface Plan {
  /** Those that the store says are ours, and those to take. */
  readonly claim: readonly string[];
  /** Free partitions beyond our share. */
  readonly left: readonly string[];
}

/**
 * Decides what one replica claims in a round: free partitions up to its share, then those of the fullest owner.
 *
 * It steals only from an owner that has at least two more. Each steal therefore narrows the spread, which rules out a
 * fight, and the rest state (no two owners more than one apart) is that of the SDKs' processors too.
 */
export function balance({ partitionIds, ownerships, me, now, expiryMs, leftBefore }: BalanceInput): Plan {
  const live = ownerships.filter(({ ownerId, renewedAt }) => ownerId === me || (ownerId && now - renewedAt < expiryMs));
  const owners = new Map(live.map(({ partitionId, ownerId }) => [partitionId, ownerId]));
  const mine: string[] = [];
  const free: string[] = [];
  const others = new Map<string, string[]>();
  for (const id of partitionIds) {
    const owner = owners.get(id);
    if (owner === undefined) free.push(id);
    else if (owner === me) mine.push(id);
    else if (others.has(owner)) others.get(owner)?.push(id);
    else others.set(owner, [id]);
  }

  const share = Math.ceil(partitionIds.length / (others.size + 1));
  mine.push(...free.filter((id) => leftBefore.has(id)));
  const left = free.filter((id) => !leftBefore.has(id));
  mine.push(...left.splice(0, Math.max(0, share - mine.length)));

  while (mine.length < share) {
    const fullest = [...others.values()].reduce((a, b) => (b.length > a.length ? b : a), []);
    if (fullest.length < mine.length + 2) break;
    mine.push(...fullest.splice(0, 1));
  }
  return { claim: mine, left };
}
