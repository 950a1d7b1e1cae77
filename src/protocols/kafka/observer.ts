import type { Checkpoint, ConsumerGroup, Fence, GroupListener } from '../../engine/reading/transport.js';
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

  async join(listener: GroupListener): Promise<void> {
    let announced: number | undefined;
    const announce = (): void => {
      for (; announced !== undefined && announced < this.#partitions.count; announced++)
        listener.assigned(String(announced));
    };
    await this.#partitions.start({ grew: announce, failed: (error) => listener.failed(error) });
    listener.began(await this.#coordinator.firstPartitionCount(this.#partitions.count));
    announced = 0;
    announce();
  }

  async confirm(): Promise<boolean> {
    return true;
  }

  surrender(): void {}

  load(partitionId: string): Promise<Checkpoint | undefined> {
    return this.#coordinator.committed(partitionId);
  }

  async fence(partitionId: string): Promise<Fence> {
    return { checkpoint: await this.load(partitionId), commit: () => this.save() };
  }

  async save(): Promise<void> {}

  async leave(): Promise<void> {
    this.#partitions.stop();
  }
}
