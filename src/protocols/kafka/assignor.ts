// Kafka's `range` strategy, which its Java and librdkafka clients offer by default, so that they can share a group.
import { groupCodecs, type Joined } from './wire/kafkajs.js';

const { MemberMetadata, MemberAssignment } = groupCodecs;
/** Opens a member's user data: our name, and the version of what follows. */
const COUNT_PREFIX = 'rxhub/1 partitions=';

export const STRATEGY: string = 'range';

/**
 * The count is there for two reasons. A group spans the namespace, so its leader may have no right to ask about this
 * hub. And a member that rejoins starts a rebalance only if its subscription has changed, as it must when a hub grows.
 */
export function subscription(hub: string, partitionCount: number): Buffer {
  return MemberMetadata.encode({ version: 0, topics: [hub], userData: Buffer.from(COUNT_PREFIX + partitionCount) });
}

/** Deals each topic's partitions, in ranges, among the members that read that topic. */
export async function assign(
  members: Joined['members'],
  askPartitionCount: (topic: string) => Promise<number>,
): Promise<{ memberId: string; memberAssignment: Buffer }[]> {
  const seats = members
    .toSorted((one, other) => (one.memberId < other.memberId ? -1 : 1))
    .map(({ memberId, memberMetadata }) => {
      const { topics = [], userData } = MemberMetadata.decode(memberMetadata) ?? {};
      return { memberId, topics, count: statedCount(userData), shares: new Map<string, number[]>() };
    });
  for (const topic of new Set(seats.flatMap(({ topics }) => topics))) {
    const readers = seats.filter(({ topics }) => topics.includes(topic));
    const count = Math.max(...readers.map((reader) => reader.count)) || (await askPartitionCount(topic));
    const left = Array.from({ length: count }, (_, partition) => partition);
    for (const [index, { shares }] of readers.entries()) {
      shares.set(topic, left.splice(0, Math.ceil(left.length / (readers.length - index))));
    }
  }
  return seats.map(({ memberId, shares }) => ({
    memberId,
    memberAssignment: MemberAssignment.encode({
      version: 0,
      assignment: Object.fromEntries(shares),
      userData: Buffer.alloc(0),
    }),
  }));
}

export function assignedPartitions(hub: string, memberAssignment: Buffer | null): string[] {
  const assignment = memberAssignment === null ? undefined : MemberAssignment.decode(memberAssignment)?.assignment;
  return (new Map(Object.entries(assignment ?? {})).get(hub) ?? []).map(String);
}

function statedCount(userData: Buffer | null | undefined): number {
  const text = String(userData);
  return text.startsWith(COUNT_PREFIX) ? Number.parseInt(text.slice(COUNT_PREFIX.length), 10) || 0 : 0;
}
