import { from, lastValueFrom, mergeMap, toArray } from 'rxjs';
import type { StartPosition } from '../../engine/options.js';
import { backlogOf, bookmarkAfter, bookmarkAt } from '../../engine/reading/cursor.js';
import { type EditableTransport, positionBefore } from '../../engine/reading/positions.js';
import type { Checkpoint, Commit, PartitionRange, Transport } from '../../engine/reading/transport.js';
import { WHOLE_HUB } from '../../engine/state/store.js';
import type { StoredGroup } from '../../sources/connect.js';
import { Journal } from '../../stores/state/journal.js';
import { systemClock } from '../../support/clock.js';
import { RxhubError } from '../../support/errors.js';
import { counted } from '../../support/units.js';
import { isUnreadable } from '../state/reading.js';
import { usageError } from '../support/flag-values.js';
import { clip, columns, exact } from '../support/format.js';
import { withTransport } from '../support/group-flags.js';
import { say } from '../support/terminal.js';

export interface MoveFlags {
  readonly to: StartPosition;
  readonly partition: string | undefined;
  readonly dropState: true | undefined;
  readonly yes: true | undefined;
}

interface Change extends Commit {
  readonly partitionId: string;
  readonly stored: Checkpoint | undefined;
  readonly range: PartitionRange;
}

interface Move {
  readonly group: StoredGroup;
  readonly changes: readonly Change[];
  readonly erasures: readonly (() => Promise<void>)[];
}

const CONCURRENCY = 16;

/** Prints the change of every group, and with `yes` then makes them. A refusal for one hub moves none. */
export async function moveCheckpoints(
  groups: ReadonlyMap<string, StoredGroup>,
  flags: MoveFlags,
  announce: (source: string) => void,
): Promise<void> {
  const { to, partition, dropState, yes } = flags;
  if (isSequenceNumber(to) && partition === undefined) throw usageError('A sequence number needs --partition.');
  if (to instanceof Date && to.getTime() > Date.now()) {
    throw usageError('--to is in the future, where no checkpoint can be.', 'To skip all that is there, give latest.');
  }
  const moves: Move[] = [];
  for (const [source, group] of groups) {
    const changes = await withTransport(group, (transport) => plan(transport, flags));
    moves.push({ group, changes, erasures: await stateErasures(group, partition) });
    announce(source);
    console.log(table(changes).join('\n'));
  }
  const stateful = moves.find(({ erasures }) => erasures.length > 0)?.group;
  if (stateful && !dropState) {
    const problem = `${stateful.name} has stored state, which is the result of exactly the events before its checkpoints.`;
    const cure = 'Give --drop-state to delete it, or leave both alone with "rxhub run --from TIME --to TIME".';
    throw new RxhubError('state-would-not-fit', problem, { cure });
  }
  if (!yes) {
    const names = moves.map(({ group }) => group.name).join(', ');
    const dropping = stateful ? ', and to delete the stored state' : '';
    throw usageError('Nothing was changed.', `Give --yes to move the checkpoints of ${names}${dropping}.`);
  }
  for (const move of moves) await make(move);
}

/**
 * State goes first, since its own position would win over the checkpoints. So whatever a crash leaves is sound, and the
 * same command finishes the job.
 */
async function make({ group, changes, erasures }: Move): Promise<void> {
  const commits = new Map(changes.map((change) => [change.partitionId, change]));
  const eraseState = async (): Promise<void> => {
    for (const erase of erasures) await erase();
  };
  await withTransport(group, ({ editor }) => editor.move(commits, eraseState));
  const dropped = erasures.length > 0 ? ', and deleted its state' : '';
  say(`Moved ${counted(changes.length, 'checkpoint')} of ${group.name}${dropped}.`);
}

function isSequenceNumber(to: StartPosition): to is { readonly sequenceNumber: number } {
  return typeof to === 'object' && !(to instanceof Date);
}

async function plan(transport: EditableTransport, { to, partition }: MoveFlags): Promise<Change[]> {
  await transport.editor.requireIdle();
  const all = await transport.client.partitionIds();
  if (partition !== undefined && !all.includes(partition)) {
    throw usageError(`The hub has no partition ${partition}.`, `It has 0 to ${all.length - 1}.`);
  }
  const changes = from(partition === undefined ? all : [partition]).pipe(
    mergeMap((id) => changeOf(transport, id, to), CONCURRENCY),
    toArray(),
  );
  return (await lastValueFrom(changes)).sort((a, b) => Number(a.partitionId) - Number(b.partitionId));
}

async function changeOf({ client: hub, group }: Transport, partitionId: string, to: StartPosition): Promise<Change> {
  const stored = await group.load(partitionId);
  const range = await hub.partitionRange(partitionId);
  const { firstSequenceNumber: oldest, last, hubCreatedAt } = range;
  if (isSequenceNumber(to) && (to.sequenceNumber < oldest || to.sequenceNumber > last.sequenceNumber + 1)) {
    const cure = `Give a sequence number from ${oldest} to ${last.sequenceNumber + 1}, which is its next event.`;
    throw usageError(`Partition ${partitionId} has no event ${to.sequenceNumber}.`, cure);
  }
  const position = await positionBefore(to, { hub, partitionId, range });
  if (to instanceof Date && oldest > 0 && position.sequenceNumber < oldest) {
    say(`Partition ${partitionId} holds nothing from before that time, so some events since then may have expired.`);
  }
  return { partitionId, stored, range, position, hubCreatedAt };
}

/** One for each unit of state that holds events of what is moved. */
async function stateErasures(
  { backend }: StoredGroup,
  partition: string | undefined,
): Promise<(() => Promise<void>)[]> {
  if (!backend) return [];
  const journal = new Journal(backend, systemClock);
  const erasures: (() => Promise<void>)[] = [];
  for (const unit of await backend.units()) {
    if (unit !== WHOLE_HUB && unit !== (partition ?? unit)) continue;
    const hasState = await journal.head(unit).then(
      ({ header }) => header !== undefined,
      (error: unknown) => isUnreadable(error) || Promise.reject(error),
    );
    if (hasState) erasures.push(() => journal.erase(unit));
  }
  return erasures;
}

function table(changes: readonly Change[]): string[] {
  const next = ({ sequenceNumber }: Checkpoint = {}): string =>
    sequenceNumber === undefined ? '-' : String(sequenceNumber + 1);
  const lag = (at: Checkpoint | undefined, range: PartitionRange): string =>
    exact(backlogOf(at ? bookmarkAfter(at) : bookmarkAt('earliest', range), range));
  const rows = changes.map(({ partitionId, stored, position, range }) => [
    clip(partitionId, 9),
    ...[next(stored), next(position), lag(stored, range), lag(position, range)],
  ]);
  return columns([['partition', 'next event', 'becomes', 'lag', 'becomes'], ...rows]);
}
