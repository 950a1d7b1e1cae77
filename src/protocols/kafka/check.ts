import type { Connection } from '../../azure/connection.js';
import { Coordinator } from './coordinator.js';
import { groupTiming } from './options.js';
import { KafkaCluster } from './wire/cluster.js';

export interface KafkaChecks {
  /** In order. Each resolves to what it found, or rejects with a diagnosed error. */
  readonly steps: readonly { readonly name: string; run(): Promise<string> }[];
  close(): void;
}

/** The steps of a connection test. None joins the group, so a running pipeline is not disturbed. */
export function kafkaChecks(connection: Connection, consumerGroup: string): KafkaChecks {
  const cluster = new KafkaCluster({ connection, action: 'receive', clientId: 'rxhub-check', consumerGroup });
  const coordinator = new Coordinator(cluster, consumerGroup, groupTiming({}).sessionTimeoutMs);
  let partitionIds: readonly string[] = [];

  async function signIn(): Promise<string> {
    await cluster.signIn();
    return `signed in with ${connection.signIn.setting}`;
  }

  async function hub(): Promise<string> {
    partitionIds = await cluster.partitionIds();
    return `${cluster.hub} has ${partitionIds.length} ${partitionIds.length === 1 ? 'partition' : 'partitions'}`;
  }

  async function group(): Promise<string> {
    const { host, port } = await cluster.coordinatorOf(consumerGroup);
    const saved = (await Promise.all(partitionIds.map((id) => coordinator.committed(id)))).filter(Boolean).length;
    return `${consumerGroup} is coordinated by ${host}:${port}, and has offsets for ${saved} of ${partitionIds.length}`;
  }

  return {
    steps: [
      { name: 'sign-in', run: signIn },
      { name: 'hub', run: hub },
      { name: 'consumer group', run: group },
    ],
    close: () => cluster.close(),
  };
}
