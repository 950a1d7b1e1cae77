import { partitionIndexOf } from './key-rule.js';
import { Partition } from './partition.js';
import { Refusal } from './refusal.js';

export class EventHub {
  createdAtMs: number = Date.now();
  readonly partitions: Partition[] = [];
  private nextInRotation = 0;

  constructor(
    readonly name: string,
    partitionCount: number,
    readonly isGeoReplicated: boolean,
  ) {
    this.addPartitions(partitionCount);
  }

  recreate(partitionCount: number): void {
    this.createdAtMs = Math.max(Date.now(), this.createdAtMs + 1);
    this.partitions.length = 0;
    this.nextInRotation = 0;
    this.addPartitions(partitionCount);
  }

  addPartitions(count: number): void {
    for (let added = 0; added < count; added++) {
      this.partitions.push(new Partition(String(this.partitions.length), this.isGeoReplicated ? '1:0:' : ''));
    }
  }

  partition(id: string): Partition {
    const partition = this.partitions[Number(id)];
    if (partition?.id === id) return partition;
    throw new Refusal(
      'com.microsoft:argument-out-of-range',
      `The specified partition '${id}' is invalid. It should be between 0 and ${this.partitions.length - 1}.`,
    );
  }

  route(partitionKey: string | undefined): Partition {
    const count = this.partitions.length;
    return this.partition(String(partitionKey ? partitionIndexOf(partitionKey, count) : this.nextInRotation++ % count));
  }
}
