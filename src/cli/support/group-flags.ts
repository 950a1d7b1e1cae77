// The flags that name a consumer group, and where it keeps its checkpoints.
import type { CheckpointStore } from '@azure/event-hubs';
import { type Command, Option } from 'commander';
import type { ConnectionOptions } from '../../azure/connection.js';
import type { EditableTransport } from '../../engine/reading/positions.js';
import { type StoredGroup, storedGroupOf } from '../../sources/connect.js';
import { resolveHubSettings } from '../../sources/event-hubs-options.js';
import { blobCheckpoints } from '../../stores/blob.js';
import { fileCheckpoints } from '../../stores/file.js';
import { memoryCheckpoints } from '../../stores/memory.js';
import { addConnectionFlags, type ConnectionFlags, connectionOf } from './connection-flags.js';
import { usageError } from './flag-values.js';
import { terminalLogger } from './terminal.js';

export interface GroupFlags extends ConnectionFlags {
  readonly consumerGroup?: string;
  readonly checkpointFile?: string;
  readonly checkpointContainer?: string;
  readonly checkpointUrl?: string;
}

const STORAGE_CONNECTION_STRING = 'RXHUB_STORAGE_CONNECTION_STRING';

export function addGroupFlags(command: Command): Command {
  const file = new Option('--checkpoint-file <path>', 'AMQP: the file that holds the checkpoints');
  command
    .option('--consumer-group <name>', 'whose checkpoints (default: $Default)')
    .addOption(file.conflicts(['checkpointContainer', 'checkpointUrl']))
    .option('--checkpoint-container <name>', `AMQP: or their blob container, in ${STORAGE_CONNECTION_STRING}'s account`)
    .option('--checkpoint-url <url>', "AMQP: or that container's address; signs in as the hub's identity");
  return addConnectionFlags(command);
}

export function groupOf(flags: GroupFlags, owner: string): StoredGroup {
  const connection = connectionOf(flags);
  const store = storeOf(flags, connection);
  if (store && connection.protocol === 'kafka') {
    throw usageError('Over Kafka the group keeps its own offsets. Leave out the --checkpoint flags.');
  }
  if (!store && connection.protocol === 'amqp') {
    const cure = 'Give --checkpoint-container, --checkpoint-url or --checkpoint-file.';
    throw usageError('Over AMQP the hub does not know how far a group has read.', cure);
  }
  const { consumerGroup } = flags;
  const settings = resolveHubSettings(owner, { ...connection, consumerGroup, logger: terminalLogger });
  return storedGroupOf(settings, store ?? memoryCheckpoints());
}

export async function withTransport<T>(
  group: StoredGroup,
  use: (transport: EditableTransport) => Promise<T>,
): Promise<T> {
  const transport = await group.open();
  try {
    return await use(transport);
  } finally {
    await transport.group.leave();
    await transport.client.close();
  }
}

function storeOf(
  flags: GroupFlags,
  { managedIdentity, servicePrincipal }: ConnectionOptions,
): CheckpointStore | undefined {
  const { checkpointFile: path, checkpointContainer: container, checkpointUrl: url } = flags;
  if (path !== undefined) return fileCheckpoints({ path });
  if (url !== undefined) {
    const hasSas = URL.parse(url)?.searchParams.has('sig');
    return blobCheckpoints({ url, container, ...(!hasSas && { managedIdentity, servicePrincipal }) });
  }
  if (container === undefined) return undefined;
  const connectionString = process.env[STORAGE_CONNECTION_STRING];
  if (connectionString) return blobCheckpoints({ connectionString, container });
  throw usageError(`--checkpoint-container needs ${STORAGE_CONNECTION_STRING}.`, 'Set it, or give --checkpoint-url.');
}
