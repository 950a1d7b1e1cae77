import { type Command, InvalidArgumentError } from 'commander';
import { oneOf, wholeNumber } from '../support/flag-values.js';

const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;

export type LogLevel = (typeof LOG_LEVELS)[number];

/** Plain data, so that a worker thread can be given it. */
export interface MonitorFlags {
  readonly metricsPort?: number | undefined;
  readonly metricsHost?: string | undefined;
  readonly logLevel?: LogLevel | undefined;
  readonly table?: boolean | undefined;
}

export function addMonitorFlags(command: Command): Command {
  return command
    .optionsGroup('Monitoring:')
    .option('--metrics-port <port>', 'serve /metrics, /livez and /readyz; 0 picks a free port', port)
    .option('--metrics-host <address>', 'where to listen (default: 127.0.0.1)')
    .option('--log-level <name>', `${LOG_LEVELS.join(', ')} (default: info; warn under the table)`, oneOf(LOG_LEVELS))
    .option('--no-table', 'write JSON log lines on a terminal too')
    .optionsGroup('Options:');
}

function port(text: string): number {
  const number = wholeNumber(text);
  if (number > 65_535) throw new InvalidArgumentError('Expected a port from 0 to 65535.');
  return number;
}
