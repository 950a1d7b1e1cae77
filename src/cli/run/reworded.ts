// Each way by which a run's messages reach its user.
import { RxhubError } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';
import type { Watched } from '../monitor/reading.js';
import { failureOf } from './messages.js';

export type Reword = (message: string) => string;

export function rewordedLogger(logger: Logger, reword: Reword): Logger {
  const at =
    (level: keyof Logger): Logger[typeof level] =>
    (fields, message) =>
      logger[level](
        'reason' in fields ? { ...fields, reason: reword(String(fields.reason)) } : fields,
        reword(message),
      );
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}

export function rewordedError(error: unknown, reword: Reword): RxhubError {
  const { code, kind, message } = failureOf(error);
  return new RxhubError(code, reword(message), { kind });
}

export function rewordedHealth(source: Watched, reword: Reword): Watched {
  return {
    snapshot: source.snapshot,
    health() {
      const { status, problems } = source.health();
      return { status, problems: problems.map((problem) => reword(problem)) };
    },
  };
}
