import type { Command } from 'commander';
import { from, lastValueFrom, mergeMap, toArray } from 'rxjs';
import { backlogOf, bookmarkAfter, bookmarkAt, hasExpired } from '../engine/reading/cursor.js';
import type { Transport } from '../engine/reading/transport.js';
import type { StoredGroup } from '../sources/connect.js';
import { clip, columns, exact } from './support/format.js';
import { addGroupFlags, type GroupFlags, groupOf, withTransport } from './support/group-flags.js';
import { say } from './support/terminal.js';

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

const CONCURRENCY = 16;

const DETAILS = `
Fields of --json:
  partitionId               Text
  checkpointSequenceNumber  The last event that is done. It is -1 before event 0,
                            and null with no checkpoint, or only an offset
  lastSequenceNumber        The partition's last event, or -1 if it never had one
  lagEvents                 The events that it holds beyond the checkpoint
  note                      Absent, or a code. Later releases may add codes:
    no-checkpoint  The group has none here, so every event counts
    offset-only    The checkpoint has no sequence number; the lag is an upper bound
    past-end       The checkpoint is past the partition's end, so every event counts
    expired        Events after the checkpoint expired unread; those left count`;

export function define(command: Command): void {
  command.option('--json', 'print a line of JSON for each partition');
  addGroupFlags(command).action((flags: GroupFlags & { readonly json?: true }) =>
    printLag(groupOf(flags, 'lag'), flags.json ?? false),
  );
  command.addHelpText('after', DETAILS);
}

/** For `rxhub checkpoints` too. */
export async function printLag(group: StoredGroup, isJson: boolean, source?: string): Promise<void> {
  const partitions = await withTransport(group, measure);
  const lines = isJson ? partitions.map((partition) => JSON.stringify({ source, ...partition })) : table(partitions);
  console.log(lines.join('\n'));
  if (partitions.every(({ note }) => note === 'no-checkpoint')) {
    say(`The group ${group.consumerGroup} has no checkpoint here. Is that its name, and where it keeps them?`);
  }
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
