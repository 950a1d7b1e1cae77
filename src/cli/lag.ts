import type { CheckpointStore } from '@azure/event-hubs';
import { type Command, Option } from 'commander';
import { from, lastValueFrom, mergeMap, toArray } from 'rxjs';
import type { ConnectionOptions } from '../azure/connection.js';
import { backlogOf, bookmarkAfter, bookmarkAt, hasExpired } from '../engine/reading/cursor.js';
import type { Transport } from '../engine/reading/transport.js';
import { createTransport } from '../sources/connect.js';
import { resolveHubSettings } from '../sources/event-hubs-options.js';
import { blobCheckpoints } from '../stores/blob.js';
import { fileCheckpoints } from '../stores/file.js';
import { memoryCheckpoints } from '../stores/memory.js';
import { addConnectionFlags, type ConnectionFlags, connectionOf } from './support/connection-flags.js';
import { usageError } from './support/flag-values.js';
import { clip, columns, exact } from './support/format.js';
import { say, terminalLogger } from './support/terminal.js';

interface Flags extends ConnectionFlags {
  readonly consumerGroup?: string;
  readonly checkpointFile?: string;
  readonly checkpointContainer?: string;
  readonly checkpointUrl?: string;
  readonly json?: true;
}

/** Scripts match on the codes, so only the table's words may change. */
const NOTES = {
  'no-checkpoint': 'no checkpoint',
  'offset-only': 'at most: the checkpoint is an offset',
  'past-end': 'checkpoint past the end',
  expired: 'events expired unread',
} as const;

/** A line of `--json`. */
interface PartitionLag {
  readonly partitionId: string;
  readonly checkpointSequenceNumber: number | null;
  readonly lastSequenceNumber: number;
  readonly lagEvents: number;
  readonly note?: keyof typeof NOTES | undefined;
}

const STORAGE_CONNECTION_STRING = 'RXHUB_STORAGE_CONNECTION_STRING';
const CONCURRENCY = 16;

export function define(command: Command): void {
  const file = new Option('--checkpoint-file <path>', 'AMQP: the file that holds the checkpoints');
  command
    .description("Print how far a consumer group is behind. It joins no group, and reads none of the hub's events")
    .option('--consumer-group <name>', 'whose lag to print (default: $Default)')
    .addOption(file.conflicts(['checkpointContainer', 'checkpointUrl']))
    .option('--checkpoint-container <name>', `AMQP: or their blob container, in ${STORAGE_CONNECTION_STRING}'s account`)
    .option('--checkpoint-url <url>', "AMQP: or that container's address; signs in as the hub's identity")
    .option('--json', 'print a line of JSON for each partition');
  addConnectionFlags(command).action(lag);
}

async function lag(flags: Flags): Promise<void> {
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
  const settings = resolveHubSettings('lag', { ...connection, consumerGroup, dryRun: true, logger: terminalLogger });
  const transport = await createTransport(settings, store ?? memoryCheckpoints());
  try {
    const partitions = await measure(transport);
    console.log((flags.json ? partitions.map((partition) => JSON.stringify(partition)) : table(partitions)).join('\n'));
    if (partitions.every(({ note }) => note === 'no-checkpoint')) {
      say(`The group ${settings.consumerGroup} has no checkpoint here. Is that its name, and where it keeps them?`);
    }
  } finally {
    await transport.group.leave();
    await transport.client.close();
  }
}

function storeOf(flags: Flags, { managedIdentity, servicePrincipal }: ConnectionOptions): CheckpointStore | undefined {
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

async function measure(transport: Transport): Promise<PartitionLag[]> {
  const lags = from(await transport.client.partitionIds()).pipe(mergeMap((id) => lagOf(transport, id), CONCURRENCY));
  return (await lastValueFrom(lags.pipe(toArray()))).sort((a, b) => Number(a.partitionId) - Number(b.partitionId));
}

async function lagOf({ client, group }: Transport, partitionId: string): Promise<PartitionLag> {
  // In this order, or a busy reader's checkpoint could be past the end that was asked for before it.
  const stored = await group.load(partitionId);
  const range = await client.partitionRange(partitionId);
  const earliest = bookmarkAt('earliest', range);
  const bookmark = stored ? bookmarkAfter(stored) : earliest;
  const checkpointSequenceNumber = stored?.sequenceNumber ?? null;
  const lastSequenceNumber = range.last.sequenceNumber;
  const found = { partitionId, checkpointSequenceNumber, lastSequenceNumber, lagEvents: backlogOf(bookmark, range) };
  if (stored === undefined) return { ...found, note: 'no-checkpoint' };
  if (checkpointSequenceNumber === null) return { ...found, note: 'offset-only' };
  const isPastEnd = checkpointSequenceNumber > lastSequenceNumber;
  if (isPastEnd) return { ...found, lagEvents: backlogOf(earliest, range), note: 'past-end' };
  return { ...found, note: hasExpired(bookmark, range) ? 'expired' : undefined };
}

function table(partitions: readonly PartitionLag[]): string[] {
  const position = (sequenceNumber: number | null): string =>
    sequenceNumber === null || sequenceNumber < 0 ? '-' : String(sequenceNumber);
  const rows = [
    ['partition', 'checkpoint', 'last event', 'lag'],
    ...partitions.map((row) => [
      clip(row.partitionId, 9),
      position(row.checkpointSequenceNumber),
      position(row.lastSequenceNumber),
      exact(row.lagEvents),
    ]),
    ['total', '', '', exact(partitions.reduce((sum, { lagEvents }) => sum + lagEvents, 0))],
  ];
  return columns(rows).map((line, row) => {
    const note = partitions[row - 1]?.note;
    return note ? `${line}  ${NOTES[note]}` : line;
  });
}
