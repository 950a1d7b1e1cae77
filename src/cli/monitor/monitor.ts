import { isatty } from 'node:tty';
import type { Command } from 'commander';
import { pino } from 'pino';
import { forTerminal } from '../../records/encodings/terminal.js';
import { systemClock } from '../../support/clock.js';
import { RxhubError } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';
import { isSdkDisabled, type SdkExtras, startSdk } from '../../telemetry/sdk.js';
import { between, oneOf } from '../support/flag-values.js';
import { paintFor, type Style } from '../support/format.js';
import { mergeReplicas, type Reading, reportToMain, type Status, summarizeState, Workers } from './readings.js';
import { Screen } from './screen.js';
import { serveStatus } from './server.js';
import { Table } from './table.js';

const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;

type LogLevel = (typeof LOG_LEVELS)[number];

/** Plain data, so that a worker thread can be given it. */
export interface MonitorFlags {
  readonly metricsPort?: number | undefined;
  readonly metricsHost?: string | undefined;
  readonly logLevel?: LogLevel | undefined;
  readonly table?: boolean | undefined;
}

export function addMonitorFlags(command: Command): Command {
  const port = between(0, 65_535, 'Expected a port from 0 to 65535.');
  return command
    .optionsGroup('Monitoring:')
    .option('--metrics-port <port>', 'serve /metrics, /livez and /readyz; 0 picks a free port', port)
    .option('--metrics-host <address>', 'where to listen (default: 127.0.0.1)')
    .option('--log-level <name>', `${LOG_LEVELS.join(', ')} (default: info; warn under the table)`, oneOf(LOG_LEVELS))
    .option('--no-table', 'write JSON log lines on a terminal too')
    .optionsGroup('Options:');
}

interface Monitor {
  /** For the sources, the sinks and the command itself. */
  readonly logger: Logger;
  /** For a line that a person at a terminal wants too, where the table stands in for the log. */
  announce(fields: object, message: string): void;
  /** Clears the table, stops the server, and flushes what OpenTelemetry still holds. Never rejects. */
  close(): Promise<void>;
}

interface MonitorOptions extends Pick<SdkExtras, 'spanProcessor'> {
  /** On a worker thread, its number. It then reports to the main thread's monitor, which shows and serves it all. */
  readonly worker?: number | undefined;
}

const PROGRESS_MS = 30_000;
const NO_METRICS = 'There are no metrics, since OTEL_SDK_DISABLED is true.';

/** Shows how the sources are doing. Start it before they are subscribed to, or they miss the OpenTelemetry SDK. */
export async function startMonitor(
  flags: MonitorFlags,
  own: () => readonly Reading[],
  { worker, spanProcessor }: MonitorOptions = {},
): Promise<Monitor> {
  if (flags.metricsHost !== undefined && flags.metricsPort === undefined) {
    throw new RxhubError('invalid-option', '--metrics-host needs --metrics-port.', { setting: '--metrics-host' });
  }
  // A worker's own process.stderr is never a terminal, but it ends up on this one.
  const hasTable = flags.table !== false && isatty(2) && process.env.TERM !== 'dumb';
  const logger = jsonLogger(flags.logLevel ?? (hasTable ? 'warn' : 'info'), hasTable ? printPlain : printJson, worker);
  const hasMetrics = flags.metricsPort !== undefined && !isSdkDisabled();
  const scraper = hasMetrics ? new (await import('./scrape.js')).Scraper() : undefined;
  const sdk = startSdk({ logger, metricReader: scraper?.reader, spanProcessor });
  const announce: Monitor['announce'] = (fields, message) =>
    hasTable ? console.error(message) : logger.info(fields, message);

  /** On the main thread: shows and serves every thread's readings, until the function that it returns is called. */
  async function show({ metricsPort: port, metricsHost: host = '127.0.0.1' }: MonitorFlags): Promise<() => void> {
    const workers = new Workers();
    const readings = (): Reading[] => mergeReplicas([own(), ...workers.readings()]);
    const metrics = async (): Promise<string> => scraper?.text(workers.samples()) ?? `# ${NO_METRICS}\n`;
    const server = port === undefined ? undefined : await serveStatus(port, host, { readings, metrics });
    if (server) {
      if (!scraper) logger.warn({ type: 'noMetrics' }, NO_METRICS);
      announce({ type: 'serving', url: server.url }, `Serving ${server.url}/metrics, /livez and /readyz.`);
    }
    const table = new Table(paintFor(process.stderr));
    const screen = hasTable ? new Screen((room) => table.lines(readings(), room, systemClock.now())) : undefined;
    const progress = hasTable ? undefined : setInterval(() => logProgress(logger, readings()), PROGRESS_MS).unref();
    return () => {
      clearInterval(progress);
      screen?.close();
      server?.close();
      workers.close();
    };
  }

  const status = async (): Promise<Status> => ({ readings: own(), samples: (await scraper?.samples()) ?? [] });
  const stop = worker === undefined ? await show(flags) : reportToMain(worker, status);
  let closed: Promise<void> | undefined;
  const close = (): Promise<void> => {
    stop();
    return sdk.shutdown();
  };
  return { logger, announce, close: () => (closed ??= close()) };
}

function logProgress(logger: Logger, readings: readonly Reading[]): void {
  for (const reading of readings) {
    const { name, health, counts, bufferedBytes, partitions } = reading;
    const lags = partitions.flatMap((partition) => partition.lagEvents ?? []);
    // Counted as 0, an unknown lag would read as caught up.
    const isKnown = lags.length > 0 && lags.length === partitions.length;
    const lagEvents = isKnown ? lags.reduce((sum, lag) => sum + lag) : undefined;
    const fields = { source: name, type: 'progress', status: health.status, ...counts, lagEvents, bufferedBytes };
    const state = summarizeState(reading);
    logger.info({ ...fields, state }, `${name} is ${state?.isStandingBy ? 'standing by' : health.status}.`);
  }
}

const STYLES: Readonly<Record<LogLevel, Style>> = { debug: 'dim', info: 'cyan', warn: 'yellow', error: 'red' };

/** A logger that hands each JSON line to `write`. */
function jsonLogger(level: LogLevel, write: (line: string) => void, worker?: number): Logger {
  const formatters = { level: (label: string): object => ({ level: label }) };
  return pino({ level, base: { worker }, timestamp: pino.stdTimeFunctions.isoTime, formatters }, { write });
}

/** JSON escapes only some of what a terminal obeys. */
function printJson(line: string): void {
  process.stderr.write(forTerminal(line));
}

function printPlain(line: string): void {
  const { time, level, msg = '' }: { time: string; level: LogLevel; msg?: string } = JSON.parse(line);
  const paint = paintFor(process.stderr);
  const clock = new Date(time).toTimeString().slice(0, 8);
  process.stderr.write(`${paint('dim', clock)} ${paint(STYLES[level] ?? 'red', level)} ${forTerminal(String(msg))}\n`);
}
