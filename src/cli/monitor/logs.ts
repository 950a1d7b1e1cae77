import { pino } from 'pino';
import { forTerminal } from '../../records/encodings/terminal.js';
import type { Logger } from '../../support/logger.js';
import { paintFor, type Style } from '../support/paint.js';
import type { LogLevel } from './flags.js';

const STYLES: Readonly<Record<LogLevel, Style>> = { debug: 'dim', info: 'cyan', warn: 'yellow', error: 'red' };

/** A logger that hands each JSON line to `write`. */
export function jsonLogger(level: LogLevel, write: (line: string) => void, worker?: number): Logger {
  const formatters = { level: (label: string): object => ({ level: label }) };
  return pino({ level, base: { worker }, timestamp: pino.stdTimeFunctions.isoTime, formatters }, { write });
}

/** JSON escapes only some of what a terminal obeys. */
export function printJson(line: string): void {
  process.stderr.write(forTerminal(line));
}

export function printPlain(line: string): void {
  const { time, level, msg = '' }: { time: string; level: LogLevel; msg?: string } = JSON.parse(line);
  const paint = paintFor(process.stderr);
  const clock = new Date(time).toTimeString().slice(0, 8);
  process.stderr.write(`${paint('dim', clock)} ${paint(STYLES[level] ?? 'red', level)} ${forTerminal(String(msg))}\n`);
}
