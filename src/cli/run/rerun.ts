// The flags that make `rxhub run` read one period again, and what it says of that.
import { type Command, Option } from 'commander';
import { eventHubsSourceSchema } from '../../sources/event-hubs-options.js';
import { hasCode, RxhubError } from '../../support/errors.js';
import type { Rerun } from '../../support/host.js';
import type { Logger } from '../../support/logger.js';
import { pastMoment, usageError } from '../support/flag-values.js';

export type RerunFlags = Partial<Rerun>;

/** The service's refusal of a reader in a group that a processor holds. Waiting would not end it. */
export const GROUP_HELD = 'group-held';

export function addRerunFlags(command: Command): Command {
  const time = (flag: string, description: string): Option =>
    new Option(flag, description).argParser(pastMoment).conflicts('workers');
  return command
    .optionsGroup('Running a period again, with no checkpoint moved:')
    .addOption(time('--from <time>', 'such as 2025-06-03T09:00Z, or 2h for that long ago (default: the oldest event)'))
    .addOption(time('--to <time>', 'the end, which is excluded (default: now)'))
    .option('--consumer-group <name>', "read as this group, in place of the file's")
    .optionsGroup('Options:');
}

/** Undefined for an ordinary run. */
export function rerunOf({ from, to: end, consumerGroup }: RerunFlags): Rerun | undefined {
  if (!from && !end) {
    if (consumerGroup === undefined) return undefined;
    throw usageError('--consumer-group needs --from or --to.', 'For any other run, set the group in the file.');
  }
  const to = end ?? new Date();
  if (from && from >= to) {
    throw usageError(`--from (${from.toISOString()}) is not before ${end ? '--to' : 'now'} (${to.toISOString()}).`);
  }
  const [issue] = eventHubsSourceSchema.shape.consumerGroup.safeParse(consumerGroup).error?.issues ?? [];
  if (issue) throw usageError(`--consumer-group: ${issue.message}.`);
  return { from, to, consumerGroup };
}

export function announceRerun({ from, to }: Rerun, logger: Logger): void {
  const period = `from ${from?.toISOString() ?? 'the oldest event'} up to ${to.toISOString()}`;
  logger.info({ type: 'rerun', from, to }, `Running the period ${period}. No checkpoint will move.`);
  if (to.getTime() > Date.now()) logger.warn({ type: 'rerun' }, '--to is in the future, so the run lasts until then.');
}

/** The library's cure for a held group is to join it, which a rerun never does. */
export function inRerunTerms(error: unknown): unknown {
  if (!hasCode(error, GROUP_HELD)) return error;
  const problem = 'A running processor holds the consumer group, and the service lets nobody read beside it.';
  const cure = 'Give --consumer-group a group that nothing else reads. You may have to add one to the hub.';
  return new RxhubError(GROUP_HELD, problem, { kind: 'access', cure });
}

export function rerunInterrupted(): RxhubError {
  const cure = 'No position is kept, so running it again repeats what was delivered.';
  return new RxhubError('interrupted', 'The run was stopped before the end of its period.', { cure });
}
