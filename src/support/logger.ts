import type { z } from 'zod';
import { implementing } from './options.js';

type Log = (fields: object, message: string) => void;

/** The part of a pino logger that rxhub uses. `console` fits too. */
export interface Logger {
  readonly debug: Log;
  readonly info: Log;
  readonly warn: Log;
  readonly error: Log;
}

// A reason or a name may hold users' text, which must not drive their terminal.
const toStderr: Log = (_fields, message) =>
  console.error(`rxhub: ${message.replace(/[\p{Cc}\p{Bidi_Control}]/gu, ' ')}`);

/** For a host that gives no logger: trouble must not be silent, and routine must not be noise. */
export const defaultLogger: Logger = { debug() {}, info() {}, warn: toStderr, error: toStderr };

/** Lines are logged from timers and in mid-step, where a throw would crash the host or skip the rest of the step. */
function guarded(logger: Logger): Logger {
  const at =
    (level: keyof Logger): Log =>
    (fields, message) => {
      try {
        logger[level](fields, message);
      } catch {
        defaultLogger[level](fields, message);
      }
    };
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}

const loggerLike = implementing<Logger>('a logger such as pino or console', 'debug', 'info', 'warn', 'error');

export const loggerSchema: z.ZodType<Logger, Logger> = loggerLike.overwrite(guarded);
