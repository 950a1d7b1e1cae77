import { type Command, Option } from 'commander';
import type { StartPosition } from '../engine/options.js';
import type { StoredGroup } from '../sources/connect.js';
import { type MoveFlags, moveCheckpoints } from './checkpoints/move.js';
import { printLag } from './lag.js';
import { isModule } from './run/order.js';
import { findGroups, type SourceFlags } from './state/find.js';
import { nameAndValue, pastMoment, refuse, usageError, wholeNumber } from './support/flag-values.js';
import { clip } from './support/format.js';
import { addGroupFlags, type GroupFlags, groupOf } from './support/group-flags.js';

interface Flags extends GroupFlags, SourceFlags, Partial<MoveFlags> {
  readonly json?: true;
}

const POSITIONS =
  'Expected earliest, latest, a sequence number, a duration such as 1h, or a time with its zone such as 2025-06-03T09:15Z.';
const MAX_NAME_WIDTH = 200;

export function define(command: Command): void {
  command
    .argument('[file]', 'a config file or a module, as for rxhub run; or name the group with flags')
    .option('--source <name>', 'only this source, or one hub of its list as SOURCE/HUB; in a module, HUB/GROUP')
    .option('--input <name=value>', 'an input of a Kestra flow; may be repeated', nameAndValue)
    .option(
      '--to <position>',
      'what to read next: earliest, latest, a time, 2h ago as 2h, or a sequence number',
      position,
    )
    .option('--partition <id>', 'move only this one; a sequence number needs it', (text) => String(wholeNumber(text)))
    .option('--drop-state', 'delete the state of stateful steps, which cannot move with the checkpoints')
    .option('--yes', 'make the change; without this it is only printed')
    .addOption(new Option('--json', 'print lines of JSON as lag does, plus source').conflicts('to'));
  addGroupFlags(command).action(checkpoints);
}

function position(text: string): StartPosition {
  const word = text.trim().toLowerCase();
  if (word === 'earliest' || word === 'latest') return word;
  try {
    return /^\d+$/.test(word) ? { sequenceNumber: wholeNumber(word) } : pastMoment(text);
  } catch {
    return refuse(POSITIONS);
  }
}

async function checkpoints(file: string | undefined, flags: Flags): Promise<void> {
  const { to, partition, dropState, yes, json = false, ...naming } = flags;
  if (to === undefined && (partition || dropState || yes))
    throw usageError('--partition, --drop-state and --yes need --to.');
  const groups = await groupsOf(file, naming);
  for (const [source, { isInMemory }] of groups) {
    if (isInMemory) throw usageError(`${source} keeps its checkpoints in memory, so none are stored.`);
  }
  const announce = (source: string): void => {
    if (groups.size > 1 && !json) console.log(`${clip(source, MAX_NAME_WIDTH)}:`);
  };
  if (to === undefined) {
    for (const [source, group] of groups) {
      announce(source);
      await printLag(group, json, source);
    }
    return;
  }
  const listOf = (name: string): string => (file && isModule(file) ? name : name.replace(/\/.*/, ''));
  const isOneList = naming.source !== undefined || new Set([...groups.keys()].map(listOf)).size === 1;
  if (groups.size > 1 && (partition || !isOneList)) {
    const names = [...groups.keys()].flatMap((name) => (partition ? name : [listOf(name), name]));
    throw usageError(`${file} reads several hubs.`, `Give --source one of: ${[...new Set(names)].join(', ')}.`);
  }
  await moveCheckpoints(groups, { to, partition, dropState, yes }, announce);
}

async function groupsOf(
  file: string | undefined,
  { source, input, ...flags }: GroupFlags & SourceFlags,
): Promise<Map<string, StoredGroup>> {
  if (file === undefined) {
    if (source !== undefined || input) throw usageError('--source and --input need a file.');
    const group = groupOf(flags, 'checkpoints');
    return new Map([[group.name, group]]);
  }
  // Passed over, a flag such as --consumer-group would have the wrong group moved.
  if (Object.keys(flags).length > 0) {
    throw usageError(`${file} names the hub, the group and the store.`, 'Leave out the file, or the flags that do.');
  }
  return (await findGroups(file, { source, input })).groups;
}
