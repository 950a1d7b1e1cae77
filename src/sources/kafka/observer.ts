import type { Checkpoint, ConsumerGroup, GroupListener } from '../transport.js';
import type { Coordinator } from './coordinator.js';
import type { PartitionWatch } from './partition-watch.js';

/** For a dry run: it reads every partition from where the group stands, and the group never hears of it. */
export class GroupObserver implements ConsumerGroup {
  readonly #coordinator: Coordinator;
  readonly #partitions: PartitionWatch;

  constructor(partitions: PartitionWatch, coordinator: Coordinator) {
    this.#coordinator = coordinator;
    this.#partitions = partitions;
  }

  join(listener: GroupListener): Promise<void> {
    let announced = 0;
    return this.#partitions.start({
      discovered(partitionIds): void {
        listener.discovered(partitionIds);
        for (const partitionId of partitionIds.slice(announced)) listener.assigned(partitionId);
        announced = partitionIds.length;
      },
      failed: (error) => listener.failed(error),
    });
  }

  async confirm(): Promise<boolean> {
    return true;
  }

  surrender(): void {}

  load(partitionId: string): Promise<Checkpoint | undefined> {
    return this.#coordinator.committed(partitionId);
  }

  async save(): Promise<void> {}

  async leave(): Promise<void> {
    this.#partitions.stop();
  }
}
