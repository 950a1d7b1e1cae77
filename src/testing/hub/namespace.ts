import { ActiveFaults } from './active-faults.js';
import type { Client } from './client.js';
import { EventHub } from './event-hub.js';
import type { Settings } from './options.js';
import type { Partition } from './partition.js';
import type { SentEvent } from './publication.js';
import type { Reader } from './reader.js';
import { notFound } from './refusal.js';
import type { Writer } from './writer.js';

/** Running totals since the hub started. */
export interface HubStats {
  /** Connections opened. */
  connections: number;
  /** Tokens accepted. */
  tokens: number;
  /** Sends stored, a batch counting as one. */
  sends: number;
  /** Sends rejected by an injected fault. */
  rejectedSends: number;
  /** Calls for the properties of a hub or a partition, refused or not. */
  managementCalls: number;
  /** Those that were over the quota. */
  refusedManagementCalls: number;
}

/** All that the hub's connections share. */
export class Namespace {
  readonly clients: Set<Client> = new Set();
  readonly readers: Set<Reader> = new Set();
  readonly writers: Set<Writer> = new Set();
  readonly faults: ActiveFaults = new ActiveFaults();
  readonly stats: HubStats = {
    connections: 0,
    tokens: 0,
    sends: 0,
    rejectedSends: 0,
    managementCalls: 0,
    refusedManagementCalls: 0,
  };
  private readonly hubs = new Map<string, EventHub>();
  private retainedBytes = 0;

  constructor(readonly settings: Settings) {
    for (const [name, partitionCount] of Object.entries(settings.hubs)) {
      this.hubs.set(name.toLowerCase(), new EventHub(name, partitionCount, settings.geoReplicated));
    }
  }

  hub(name: string): EventHub {
    const hub = this.hubs.get(name.toLowerCase());
    if (hub === undefined) throw notFound(name);
    return hub;
  }

  hasConsumerGroup(name: string): boolean {
    const known = this.settings.consumerGroups;
    return known === undefined || ['$Default', ...known].some((group) => group.toLowerCase() === name.toLowerCase());
  }

  store(partition: Partition, events: readonly SentEvent[], nowMs: number = Date.now()): void {
    this.change(partition, () => partition.append(events, nowMs));
    while (this.retainedBytes > this.settings.maxRetainedBytes) {
      const oldest = this.partitionWithOldestEvent();
      this.change(oldest, () => oldest.ageOutOldestChunk());
    }
    for (const reader of this.readers) if (reader.partition === partition) reader.link.wake();
  }

  /** For whatever may alter how much a partition retains. */
  change(partition: Partition, apply: () => void): void {
    const before = partition.retainedBytes;
    apply();
    this.retainedBytes += partition.retainedBytes - before;
  }

  private partitionWithOldestEvent(): Partition {
    const age = ({ oldest }: Partition): number => oldest?.enqueuedAtMs ?? Infinity;
    const partitions = [...this.hubs.values()].flatMap((hub) => hub.partitions);
    return partitions.reduce((oldest, partition) => (age(partition) < age(oldest) ? partition : oldest));
  }
}
