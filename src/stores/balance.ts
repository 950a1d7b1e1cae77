export interface BalanceInput {
  /** In the order in which we would like them. Replicas shuffle it, so that they reach for different ones. */
  readonly partitionIds: readonly string[];
  /** Who has each partition that is not free, or is about to be handed it. */
  readonly owners: ReadonlyMap<string, string>;
  /** Replicas that are known to be there, though they may own nothing yet. */
  readonly members: Iterable<string>;
  readonly me: string;
  /** Free partitions that nobody is coming for. */
  readonly unwanted: ReadonlySet<string>;
}

/**
 * Decides which partitions one replica should have: its own, free ones up to its share, then the fullest owner's.
 *
 * It takes only from an owner that has at least two more. Each move therefore narrows the spread, which rules out a
 * fight, and the rest state (no two owners more than one apart) is that of the SDKs' processors too.
 */
export function balance({ partitionIds, owners, members, me, unwanted }: BalanceInput): string[] {
  const mine: string[] = [];
  const free: string[] = [];
  const others = new Map<string, string[]>([...members, ...owners.values()].map((owner) => [owner, []]));
  others.delete(me);
  for (const id of partitionIds) {
    const owner = owners.get(id) ?? (unwanted.has(id) ? me : undefined);
    if (owner === undefined) free.push(id);
    else (others.get(owner) ?? mine).push(id);
  }

  const share = Math.ceil(partitionIds.length / (others.size + 1));
  mine.push(...free.slice(0, Math.max(0, share - mine.length)));
  while (mine.length < share) {
    const fullest = [...others.values()].reduce((a, b) => (b.length > a.length ? b : a), []);
    if (fullest.length < mine.length + 2) break;
    mine.push(...fullest.splice(0, 1));
  }
  return mine;
}

/**
 * Decides for a replica that must have every partition or none. The hub goes with its first partition, which only one
 * can win, so replicas never split it. Nothing is taken from a live owner: one that has lost the first gives up the rest.
 */
export function allOrNone({ partitionIds, owners, me }: Omit<BalanceInput, 'members' | 'unwanted'>): string[] {
  const [first] = partitionIds;
  if (first === undefined) return [];
  if (!owners.has(first)) return [first];
  return owners.get(first) === me ? partitionIds.filter((id) => (owners.get(id) ?? me) === me) : [];
}
