import { forTerminal } from '../../records/encodings/terminal.js';
import type { Logger } from '../../support/logger.js';
import { eraseProgress } from './progress-bar.js';

/** Prints a line on stderr. It may quote a file or an event, so a terminal must not obey it. */
export function say(message: string): void {
  eraseProgress();
  console.error(`rxhub: ${forTerminal(message)}`);
}

/** For a command that a person watches: trouble in plain words, and nothing else. */
export const terminalLogger: Logger = {
  debug() {},
  info() {},
  warn: (_fields, message) => say(message),
  error: (_fields, message) => say(message),
};
