import { lastValueFrom, type Observable } from 'rxjs';
import type { Source } from '../../engine/source.js';
import type { Payload } from '../../records/payload.js';
import { type FileSourceOptions, type Input, readInputs } from '../../sources/files/read-inputs.js';
import { RxhubError } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';
import { counted } from '../../support/units.js';
import { say, terminalLogger } from './logger.js';

/** With a dead-letter file, the rest are only counted. */
const SHOWN_DEAD_LETTERS = 10;

const FLAGS: Readonly<Record<string, string>> = {
  charset: '--charset',
  'csv.delimiter': '--delimiter',
  'csv.header': '--no-header and --skip-lines',
  'csv.columns': '--columns',
  'csv.skipLines': '--skip-lines',
};

/** What `split`, `send` and `replay` share: they read files to their end, and account for every rejection. */
export class FileJob {
  readonly source: Source<Payload>;
  readonly #deadLetter: string | undefined;

  constructor(inputs: readonly Input[], options: FileSourceOptions) {
    this.source = readInputs(inputs, { ...options, logger: withoutRejections(terminalLogger) });
    this.#deadLetter = options.deadLetter?.destination?.name;
    let shown = 0;
    this.source.events.subscribe((event) => {
      if (event.type !== 'rejected' || (event.deadLettered && ++shown > SHOWN_DEAD_LETTERS)) return;
      say(`${event.origin.hub}, line ${event.origin.offset}: ${event.reason}`);
    });
  }

  /** Runs a pipe that starts at `source`. */
  async run(pipe: Observable<unknown>): Promise<void> {
    try {
      await lastValueFrom(pipe, { defaultValue: undefined });
    } catch (error) {
      throw namingFlag(error);
    } finally {
      this.#sumUp();
    }
  }

  #sumUp(): void {
    const { repaired, rejected } = this.source.snapshot().counts;
    if (repaired > 0) say(`Repaired ${counted(repaired, 'record')}.`);
    if (rejected === 0) return;
    const where = this.#deadLetter === undefined ? 'To keep them, give --dead-letter FILE' : `See ${this.#deadLetter}`;
    say(`Rejected ${counted(rejected, 'record')}. ${where}.`);
    if (this.#deadLetter === undefined) process.exitCode = 1;
  }
}

/** The job tells of rejections itself, by file and line. */
function withoutRejections(logger: Logger): Logger {
  const filter =
    (log: Logger['warn']): Logger['warn'] =>
    (fields, message) => {
      if (!('type' in fields && fields.type === 'rejected')) log(fields, message);
    };
  return { ...logger, warn: filter(logger.warn), error: filter(logger.error) };
}

function namingFlag(error: unknown): unknown {
  if (!(error instanceof RxhubError)) return error;
  const flag = FLAGS[error.setting ?? ''];
  return flag ? new RxhubError(error.code, error.message, { cure: `See ${flag}.`, cause: error }) : error;
}
