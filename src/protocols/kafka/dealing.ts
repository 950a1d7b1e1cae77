// What members tell their group's leader, and how a leader of ours deals the partitions.
import { groupCodecs, type Joined, type Share } from './internals.js';

const { MemberMetadata, MemberAssignment } = groupCodecs;
/** Opens a member's user data: our name, and the version of what follows. */
const COUNT_PREFIX = 'rxhub/1 partitions=';
/** Follows the count, for a member that takes the whole hub. */
const READ_IN = ' read-in=';

/** A way to deal, and what a member that offers it tells the leader. */
export interface GroupProtocol {
  readonly name: string;
  readonly metadata: Buffer;
}

interface Seat {
  readonly memberId: string;
  readonly topics: readonly string[];
  readonly count: number;
  /** Given if it takes the whole hub. */
  readonly readIn: number | undefined;
  readonly shares: Map<string, number[]>;
}

/**
 * Kafka's own strategy. Its Java and librdkafka clients offer that by default, so they can share a group.
 *
 * The count is there for two reasons. A group spans the namespace, so its leader may have no right to ask about this
 * hub. And a member that rejoins starts a rebalance only if its subscription has changed, as it must when a hub grows.
 */
export function range(hub: string, partitionCount: number): GroupProtocol {
  return { name: 'range', metadata: subscription(hub, COUNT_PREFIX + partitionCount) };
}

/**
 * One member is dealt every partition. No other client offers this, so the coordinator keeps them and us apart.
 *
 * @param readIn The generation in which this member last had the hub, or zero. The latest reader keeps it.
 */
export function wholeHub(hub: string, partitionCount: number, readIn: number): GroupProtocol {
  return { name: 'rxhub-whole-hub-v1', metadata: subscription(hub, COUNT_PREFIX + partitionCount + READ_IN + readIn) };
}

function subscription(hub: string, userData: string): Buffer {
  return MemberMetadata.encode({ version: 0, topics: [hub], userData: Buffer.from(userData) });
}

/** Deals each topic's partitions, in ranges, among the members that are to read that topic. */
export async function assign(
  members: Joined['members'],
  askPartitionCount: (topic: string) => Promise<number>,
): Promise<Share[]> {
  const seats = members.toSorted((one, other) => (one.memberId < other.memberId ? -1 : 1)).map(seatOf);
  for (const topic of new Set(seats.flatMap(({ topics }) => topics))) {
    const subscribers = seats.filter(({ topics }) => topics.includes(topic));
    const count = Math.max(...subscribers.map((seat) => seat.count)) || (await askPartitionCount(topic));
    const left = Array.from({ length: count }, (_, partition) => partition);
    const readers = readersAmong(subscribers);
    for (const [index, { shares }] of readers.entries()) {
      shares.set(topic, left.splice(0, Math.ceil(left.length / (readers.length - index))));
    }
  }
  return seats.map(({ memberId, shares }) => {
    const share = { version: 0, assignment: Object.fromEntries(shares), userData: Buffer.alloc(0) };
    return { memberId, memberAssignment: MemberAssignment.encode(share) };
  });
}

function seatOf({ memberId, memberMetadata }: Joined['members'][number]): Seat {
  const { topics = [], userData } = MemberMetadata.decode(memberMetadata) ?? {};
  const count = numberAfter(COUNT_PREFIX, userData);
  const readIn = numberAfter(COUNT_PREFIX + count + READ_IN, userData);
  return { memberId, topics, count: count ?? 0, readIn, shares: new Map() };
}

/** All of them, unless they take the whole hub. */
function readersAmong(subscribers: readonly Seat[]): readonly Seat[] {
  const latest = Math.max(...subscribers.map(({ readIn = 0 }) => readIn));
  const reader = subscribers.find(({ readIn }) => readIn === latest);
  return reader ? [reader] : subscribers;
}

export function assignedPartitions(hub: string, memberAssignment: Buffer | null): string[] {
  const assignment = memberAssignment === null ? undefined : MemberAssignment.decode(memberAssignment)?.assignment;
  return (new Map(Object.entries(assignment ?? {})).get(hub) ?? []).map(String);
}

/** Undefined where someone else wrote it. */
export function numberAfter(prefix: string, stated: string | Buffer | null | undefined): number | undefined {
  const text = String(stated);
  return text.startsWith(prefix) ? Number.parseInt(text.slice(prefix.length), 10) || 0 : undefined;
}
