import type { Command } from 'commander';
import { deleteState } from './state/delete.js';
import { type SourceFlags, withStores } from './state/find.js';
import { listState } from './state/list.js';
import { showState } from './state/show.js';
import { nameAndValue, usageError } from './support/flag-values.js';

interface DeleteFlags extends SourceFlags {
  readonly all?: true;
  readonly force?: true;
}

const SHOW_DETAILS = `
A window's state is its open windows so far, and "expires" is when a ttl ends.
State that JSON cannot hold, such as Infinity, is shown as "encodedState".`;

export function define(command: Command): void {
  const subcommand = (name: string, description: string): Command =>
    command
      .command(name)
      .description(description)
      .argument('<file>', 'a config file or a module, as for rxhub run')
      .option('--source <name>', 'only this source; in a module, its name is HUB/GROUP')
      .option('--input <name=value>', 'an input of a Kestra flow; may be repeated', nameAndValue);

  subcommand('list', "Print each unit's clock, positions and steps. It disturbs no running reader")
    .option('--json', 'print a line of JSON for each unit')
    .addHelpText('after', '\nThe clock is the time of the last event that was read.')
    .action((file: string, flags: SourceFlags & { readonly json?: true }) =>
      withStores(file, flags, (stores) => listState(stores, flags.json ?? false)),
    );

  subcommand('show', 'Print a line of JSON for each key of a step. It disturbs no running reader')
    .argument('<step>', "the step's name")
    .argument('[key]', 'only this key')
    .addHelpText('after', SHOW_DETAILS)
    .action((file: string, step: string, key: string | undefined, flags: SourceFlags) =>
      withStores(file, flags, (stores) => showState(stores, step, key)),
    );

  subcommand('delete', "Delete a step's state, or all of a source's. The checkpoints stay")
    .argument('[step]', "the step's name")
    .option('--all', 'that of every step, even if it is damaged')
    .option('--force', 'even if a reader may be running')
    .action((file: string, step: string | undefined, flags: DeleteFlags) => {
      if ((step === undefined) !== (flags.all === true)) throw usageError('Name a step, or give --all.');
      return withStores(file, flags, (stores) => deleteState(stores, step, flags.force ?? false));
    });
}
