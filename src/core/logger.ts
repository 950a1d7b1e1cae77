type Log = (fields: object, message: string) => void;

/** The part of a pino logger that rxhub uses. `console` fits too. */
export interface Logger {
  readonly debug: Log;
  readonly info: Log;
  readonly warn: Log;
  readonly error: Log;
}

// A reason or a name may hold users' text, which must not drive their terminal.
const toStderr: Log = (_fields, message) => console.error(`rxhub: ${message.replace(/\p{Cc}/gu, ' ')}`);

/** For a host that gives no logger: trouble must not be silent, and routine must not be noise. */
export const defaultLogger: Logger = { debug() {}, info() {}, warn: toStderr, error: toStderr };
