import { Command, CommanderError } from 'commander';
import { redact } from '../azure/redact.js';
import { hasCode, messageOf, RxhubError } from '../support/errors.js';
import { EXIT_USAGE, say } from './support/terminal.js';

interface Listed {
  readonly description: string;
  /** `define` gives the command its arguments, flags and action. */
  load(): Promise<{ define(command: Command): void }>;
}

const COMMANDS: Readonly<Record<string, Listed>> = {
  demo: {
    description: 'Relay Azure logs between two local hubs, and check the result. It needs no account',
    load: () => import('./demo.js'),
  },
  hub: {
    description: 'Run a local Event Hubs namespace, in memory, and print its connection string',
    load: () => import('./hub.js'),
  },
  split: {
    description: 'Split and repair logs from files or standard input, and print one record to a line',
    load: () => import('./split.js'),
  },
  run: {
    description: 'Run the pipelines of a config file, or the one that a JavaScript module exports',
    load: () => import('./run.js'),
  },
  check: {
    description: 'Check a config file and try its connections, or try the one that the flags name',
    load: () => import('./check.js'),
  },
  send: {
    description: 'Send files or standard input to a hub, an event for each line, JSON value or CSV row',
    load: () => import('./send.js'),
  },
  tail: {
    description: "Print a hub's events from now on. It saves no position, and takes no partition from anyone",
    load: () => import('./tail.js'),
  },
  lag: {
    description: "Print how far a consumer group is behind. It joins no group, and reads none of the hub's events",
    load: () => import('./lag.js'),
  },
  checkpoints: {
    description: "Print a consumer group's checkpoints, or move them while nothing reads",
    load: () => import('./checkpoints.js'),
  },
  state: {
    description: 'List, print or delete the stored state of actors and windows',
    load: () => import('./state.js'),
  },
  bench: {
    description: 'Measure a pipeline between local hubs, without touching its real sources, sinks or checkpoints',
    load: () => import('./bench.js'),
  },
  replay: {
    description: 'Send dead letters to a hub, with their bytes, keys and properties',
    load: () => import('./replay.js'),
  },
};
const USAGE_CODES: readonly string[] = ['invalid-option', 'invalid-config'];
const EXIT_FAILED = 1;

export async function main(argv: readonly string[]): Promise<void> {
  const { version }: { version: string } = require('../../package.json');
  const args = argv.slice(2);
  const quotable = Object.hasOwn(COMMANDS, args[0] ?? '') ? args.slice(1) : args;
  const program = new Command('rxhub')
    .description('A stream processor for Azure Event Hubs. To see it work with no account, run: rxhub demo')
    .version(version)
    .enablePositionalOptions()
    .configureOutput({ outputError: (message, write) => write(withoutValues(message, quotable)) })
    .exitOverride();
  // Only the command asked for is loaded, as in `rxhub split` or `rxhub help split`.
  const asked = args.find((arg) => Object.hasOwn(COMMANDS, arg));
  for (const [name, { description, load }] of Object.entries(COMMANDS)) {
    const command = program.command(name).description(description);
    if (name === asked) (await load()).define(command);
  }
  // A reader such as `head` may leave early. A sink hears of that from its own write.
  process.stdout.on('error', (error) => {
    if (!hasCode(error, 'EPIPE')) process.exitCode = report(error);
  });
  try {
    await program.parseAsync(argv);
  } catch (error) {
    process.exitCode = report(error);
  }
}

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT_USAGE;
  say(redact(messageOf(error)));
  return error instanceof RxhubError && USAGE_CODES.includes(error.code) ? EXIT_USAGE : EXIT_FAILED;
}

/** Commander quotes what it refuses, which may be a secret in the wrong place. Only the name of a flag is kept. */
function withoutValues(message: string, args: readonly string[]): string {
  return args
    .flatMap((arg) => [arg, arg.slice(arg.indexOf('=') + 1)])
    .reduce((rest, typed) => {
      const flag = /^(--[\w-]+|-\w)/.exec(typed)?.[0];
      return rest.replaceAll(` '${typed}'`, flag ? ` '${flag}'` : '');
    }, message);
}
