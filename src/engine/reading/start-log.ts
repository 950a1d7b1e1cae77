import { counted } from '../../support/units.js';
import type { Start } from '../options.js';
import type { Upstream } from '../upstream.js';
import { describePosition } from './cursor.js';
import type { Checkpoint } from './transport.js';

/** Where one partition begins, and what lies on either side of that. */
export interface Beginning {
  readonly partitionId: string;
  readonly checkpoint: Checkpoint | undefined;
  /** It applies only where there is no checkpoint. */
  readonly start: Start;
  /** Events to read. For a time or a bare offset, an upper bound. */
  readonly backlog: number;
  readonly retained: number;
}

const NO_CARRY_OVER = 'Positions do not carry over between AMQP and Kafka, nor between consumer groups.';

/** Logs one line for all the partitions that begin together, however many they are. */
export class StartLog {
  readonly #starting: Set<string> = new Set();
  readonly #begun: Beginning[] = [];
  #hasJoined: boolean = false;

  constructor(
    private readonly run: Upstream,
    private readonly isDryRun: boolean | undefined,
  ) {}

  joined(): void {
    this.#hasJoined = true;
    this.#flushIfAllBegun();
  }

  standingBy(): void {
    const { name, logger } = this.run;
    const message =
      `Standing by: another replica has ${name} and its state, or had them until it died. ` +
      'With blob checkpoints, one that restarts under the same ownerId need not wait for that to expire.';
    logger.info({ source: name, type: 'standingBy' }, message);
  }

  expect(partitionId: string): void {
    this.#starting.add(partitionId);
  }

  begun(beginning: Beginning): void {
    const { partitionId, checkpoint, start } = beginning;
    const where = checkpoint
      ? `resumes after ${describePosition(checkpoint)}`
      : `has no saved position, and starts at ${JSON.stringify(start)}`;
    const from = checkpoint ? 'checkpoint' : 'startPosition';
    this.run.report({ type: 'started', partitionId, from, message: `Partition ${partitionId} ${where}.` });
    this.#begun.push(beginning);
    this.expectNoMore(partitionId);
  }

  expectNoMore(partitionId: string): void {
    this.#starting.delete(partitionId);
    this.#flushIfAllBegun();
  }

  flush(): void {
    const begun = this.#begun.splice(0);
    if (begun.length === 0) return;
    const { name, logger } = this.run;
    const fresh = begun.filter(({ checkpoint }) => checkpoint === undefined);
    const backlog = sum(begun, (each) => each.backlog);
    const isExact = !fresh.some(({ start }) => start instanceof Date);
    const size = `${isExact ? '' : 'at most '}${counted(backlog, 'event')}`;
    const reading = `Reading ${counted(begun.length, 'partition')} of ${name}, with a backlog of ${size}.`;
    const partitionIds = begun.map(({ partitionId }) => partitionId).sort((a, b) => Number(a) - Number(b));
    const fields = { source: name, type: 'reading', partitionIds, backlog };
    if (fresh.length === 0 || this.isDryRun) logger.info(fields, reading);
    else logger.warn(fields, `${reading} ${describeFresh(fresh)}`);
  }

  #flushIfAllBegun(): void {
    if (this.#hasJoined && this.#starting.size === 0) this.flush();
  }
}

function describeFresh(fresh: readonly Beginning[]): string {
  const { start } = fresh.find((each) => each.start !== 'beginning') ?? {};
  const added = fresh.filter((each) => each.start === 'beginning').length;
  const passed = sum(fresh, ({ retained, backlog }) => retained - backlog);
  const passing = passed > 0 ? `, past ${counted(passed, 'earlier event')}` : '';
  const unsaved = `There is no saved position for ${counted(fresh.length - added, 'partition')}`;
  return [
    ...(start ? [`${unsaved}, so startPosition applies: ${JSON.stringify(start)}${passing}.`, NO_CARRY_OVER] : []),
    ...(added > 0 ? [`${counted(added, 'added partition')} will be read from the first event.`] : []),
  ].join(' ');
}

function sum(beginnings: readonly Beginning[], amountOf: (beginning: Beginning) => number): number {
  return beginnings.reduce((total, beginning) => total + amountOf(beginning), 0);
}
