import type { Command } from 'commander';
import { buildSink } from '../config/assembly/sinks.js';
import { DRY_BUILD, type Site, withDefaults } from '../config/assembly/site.js';
import { hubOptions } from '../config/assembly/sources.js';
import { type LoadedConfig, loadConfig } from '../config/load.js';
import { printConfig } from '../config/print.js';
import { requireNothingStranded, requireWritableState, usesStateFolder } from '../config/state-folder.js';
import { type Reword, rewordedLogger } from '../config/wording.js';
import { runToEnd } from '../engine/callbacks.js';
import type { Sink } from '../engine/sending/sink.js';
import { DEFAULT_TIMEOUT_MS } from '../protocols/amqp/hub-client.js';
import { forTerminal } from '../records/encodings/terminal.js';
import { type CheckResult, checkConnection } from '../sources/check-connection.js';
import { withDeadline } from '../support/deadline.js';
import { messageOf } from '../support/errors.js';
import { isModule } from './run/order.js';
import { addConnectionFlags, type ConnectionFlags, connectionOf } from './support/connection-flags.js';
import { nameAndValue, usageError } from './support/flag-values.js';
import { say, terminalLogger } from './support/terminal.js';

interface Flags extends ConnectionFlags {
  readonly print?: true;
  readonly input?: Record<string, string>;
  readonly consumerGroup?: string;
}

type Result = Pick<CheckResult, 'step' | 'status' | 'detail'>;

const MARKS: Readonly<Record<Result['status'], string>> = { passed: 'ok     ', failed: 'FAILED ', skipped: 'skipped' };

export function define(command: Command): void {
  command
    .argument('[file]', "YAML, ours or another product's")
    .option('--print', 'show the config as it is understood, with secrets hidden, and connect to no hub')
    .option('--input <name=value>', 'an input of a Kestra flow; may be repeated', nameAndValue)
    .option('--consumer-group <name>', 'with no file: the group to try (default: $Default)');
  addConnectionFlags(command).action(check);
}

async function checkFlags(flags: Flags): Promise<void> {
  if (flags.print || flags.input) throw usageError('--print and --input need a config file.');
  const { consumerGroup } = flags;
  show('', await checkConnection({ ...connectionOf(flags), consumerGroup, logger: terminalLogger }));
}

async function check(file: string | undefined, flags: Flags): Promise<void> {
  if (file === undefined) return checkFlags(flags);
  const { print, input: inputs, ...others } = flags;
  if (Object.keys(others).length > 0) throw usageError('Give a file or connection flags, not both.');
  if (isModule(file)) {
    const cure = 'Give its connection as flags, or try rxhub run --dry-run.';
    throw usageError('A module cannot be checked without running it.', cure);
  }
  const loaded = await loadConfig(file, { inputs });
  for (const warning of loaded.warnings) say(warning);
  if (print) process.stdout.write(forTerminal(printConfig(loaded)));
  else await tryConfig(file, loaded);
}

async function tryConfig(file: string, loaded: LoadedConfig): Promise<void> {
  const { config, dialect, findings } = loaded;
  const logger = rewordedLogger(terminalLogger, findings.reword);
  const site: Site = { ...loaded, ...DRY_BUILD, logger };
  const tell = (subject: string, ...results: readonly Result[]): void => show(subject, results, findings.reword);
  show('', [{ step: 'config', status: 'passed', detail: `${file} is a valid config of ${dialect?.name ?? 'rxhub'}` }]);
  show('', await tryStateFolder(loaded));
  for (const [name, given] of Object.entries(config.sources)) {
    const source = withDefaults(name, given, site);
    const subject = `source ${name}, `;
    if (source.type === 'eventHubs') {
      tell(subject, ...(await checkConnection({ ...hubOptions(name, source, site), logger })));
    }
    if (source.deadLetter?.type === 'eventHubs') {
      tell(subject, await tryOpening('dead letters', buildSink(source.deadLetter, site)));
    }
  }
  for (const [name, sink] of Object.entries(config.sinks)) {
    if (sink.type === 'file' || sink.type === 'stdout') continue;
    tell(`sink ${name}, `, await tryOpening(sink.type === 'eventHubs' ? 'hub' : sink.type, buildSink(sink, site)));
  }
}

/** No result if nothing is kept there. */
async function tryStateFolder(loaded: LoadedConfig): Promise<Result[]> {
  const step = 'state folder';
  try {
    await requireWritableState(loaded);
    await requireNothingStranded(loaded, terminalLogger);
  } catch (error) {
    return [{ step, status: 'failed', detail: messageOf(error) }];
  }
  return usesStateFolder(loaded) ? [{ step, status: 'passed', detail: `${loaded.stateFolder} can be written` }] : [];
}

/** Opening a hub sink signs in and asks for the hub. Others have a check. None stores anything. */
async function tryOpening(step: string, sink: Sink): Promise<Result> {
  const late = (): Error => new Error(`No answer in ${DEFAULT_TIMEOUT_MS} ms. Check the address.`);
  const limit = { ms: DEFAULT_TIMEOUT_MS, late };
  const failed = (error: unknown): Result => ({ step, status: 'failed', detail: messageOf(error) });
  const result = await withDeadline(limit, async ({ signal }): Promise<Result> => {
    if (!sink.open && !sink.check) return { step, status: 'skipped', detail: 'it has no open() or check() to try' };
    await runToEnd(sink.open?.({ signal, isCheck: true }), { signal });
    const proof = await sink.check?.({ signal, isCheck: true });
    const detail = proof ?? (sink.destination ? `signed in to ${sink.destination.name}` : 'it opens');
    return { step, status: 'passed', detail };
  }).catch(failed);
  return withDeadline(limit, () => runToEnd(sink.close?.())).then(
    () => result,
    (error: unknown) => (result.status === 'failed' ? result : failed(error)),
  );
}

function show(subject: string, results: readonly Result[], reword: Reword = (detail) => detail): void {
  for (const { step, status, detail } of results) {
    console.log(forTerminal(`${MARKS[status]} ${subject}${step}: ${reword(detail)}`));
    if (status === 'failed') process.exitCode = 1;
  }
}
