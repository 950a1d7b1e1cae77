import type { GroupListener } from '../../engine/reading/transport.js';
import type { KafkaCluster } from './wire/cluster.js';

interface Listener extends Pick<GroupListener, 'failed'> {
  grew?(): void;
}

/** Knows how many partitions the hub has, and tells a listener when there are more. */
export class PartitionWatch {
  readonly #cluster: KafkaCluster;
  readonly #intervalMs: number;
  #listener: Listener | undefined;
  #timer: NodeJS.Timeout | undefined;
  #count = 0;

  constructor(cluster: KafkaCluster, intervalMs: number) {
    this.#cluster = cluster;
    this.#intervalMs = intervalMs;
  }

  get count(): number {
    return this.#count;
  }

  async start(listener: Listener): Promise<void> {
    this.#listener = listener;
    await this.refresh();
    if (this.#listener === undefined) return;
    const refresh = (): Promise<void> => this.refresh().catch((error: Error) => this.#listener?.failed(error));
    this.#timer ??= setInterval(refresh, this.#intervalMs);
  }

  async refresh(): Promise<void> {
    const partitionIds = await this.#cluster.partitionIds();
    if (partitionIds.length === this.#count) return;
    this.#count = partitionIds.length;
    this.#listener?.grew?.();
  }

  stop(): void {
    this.#listener = undefined;
    clearInterval(this.#timer);
  }
}
