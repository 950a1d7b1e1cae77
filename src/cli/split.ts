import type { Command } from 'commander';
import { sendBatches } from '../operators/send-batches.js';
import { splitRecords } from '../operators/split-records.js';
import { ENCODINGS, type Encoding } from '../records/encodings/options.js';
import { PAGER_PATIENCE_MS, toStdout } from '../sinks/to-stdout.js';
import { addDeadLetterFlag, addInputFlags, FileJob, type InputFlags, inputsOf } from './support/file-job.js';
import { oneOf } from './support/flag-values.js';
import { addRulesFlag, type RulesFlags, splitLimitsOf } from './support/rules-flag.js';
import { untilPrinted } from './support/terminal.js';

interface Flags extends InputFlags, RulesFlags {
  readonly output?: Encoding;
}

const DETAILS = `
With --encoding text, lines or binary, the default rule set is whole.`;

export function define(command: Command): void {
  addRulesFlag(command, 'azure_records', true);
  addDeadLetterFlag(command);
  command.option('--output <encoding>', 'print in another encoding, such as csv', oneOf(ENCODINGS));
  addInputFlags(command).action(split);
  command.addHelpText('after', DETAILS);
}

async function split(paths: readonly string[], flags: Flags): Promise<void> {
  const isText = flags.encoding === 'text' || flags.encoding === 'lines' || flags.encoding === 'binary';
  const patience = { drainTimeoutMs: PAGER_PATIENCE_MS, stallTimeoutMs: PAGER_PATIENCE_MS };
  const inputs = inputsOf([...paths, ...(flags.rules?.files ?? [])], flags);
  const job = new FileJob(inputs, flags, patience);
  const receipts = job.source.pipe(
    splitRecords(flags.rules?.names ?? [isText ? 'whole' : 'azure_records'], splitLimitsOf(flags.maxEventBytes)),
    sendBatches(toStdout({ encoding: flags.output }), { timeoutMs: PAGER_PATIENCE_MS }),
  );
  await untilPrinted(job.run(receipts));
}
