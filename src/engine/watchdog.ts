import type { Flow } from './flow.js';
import type { Intake, Stall } from './intake.js';
import type { LifecycleEvent } from './lifecycle.js';
import type { ReceivedBatch } from './tracking/account.js';

type Watched = Pick<Intake<unknown>, 'account' | 'blockedSince' | 'stall' | 'checkLink'>;

interface Trouble {
  readonly message: string;
  readonly until: number;
}

const CHECKS_PER_TIMEOUT = 4;
/** A retry counts as a problem until this long after it was due, unless it fails again. */
const RETRY_GRACE_MS = 2000;
/** Events that are gone stay gone, so this only has to outlast the interval of a probe or an alert. */
const LOSS_SHOWN_MS = 300_000;
/** In the share of records that are rejected, each counts half as much once this many more have settled. */
const HALF_LIFE_RECORDS = 100;
/** On a quiet source, one odd event would be most. */
const MIN_REJECTED = 5;

const UNSETTLED_CURE =
  'A stock operator such as filter() may have lost it: use filterValue() or flatMapValue(). ' +
  'A subscriber that gets deliveries must ack() or reject() each.';

/**
 * Knows what is wrong with a run. It reports each partition that stands still for `timeoutMs`, with the cause, and again
 * each `timeoutMs` after that.
 */
export class Watchdog {
  readonly #flow: Pick<Flow, 'report' | 'queues'>;
  readonly #intakes: Iterable<Watched>;
  readonly #timer: NodeJS.Timeout;
  readonly #reportedAt: WeakMap<Watched, number> = new WeakMap();
  readonly #retries: Map<string, Trouble> = new Map();
  #loss: Trouble | undefined;
  readonly #recent = { settled: 0, rejected: 0, lastRejection: '' };

  constructor(
    flow: Pick<Flow, 'report' | 'queues'>,
    intakes: Iterable<Watched>,
    readonly timeoutMs: number,
  ) {
    this.#flow = flow;
    this.#intakes = intakes;
    this.#timer = setInterval(() => this.#check(), timeoutMs / CHECKS_PER_TIMEOUT);
  }

  note(event: LifecycleEvent): void {
    const { message } = event;
    if (event.type === 'rejected') this.#recent.lastRejection = message;
    else if (event.type === 'retrying') {
      this.#retries.set(event.operation, { message, until: Date.now() + event.delayMs + RETRY_GRACE_MS });
    } else if (event.type === 'gap' || event.type === 'outOfRange') {
      this.#loss = { message, until: Date.now() + LOSS_SHOWN_MS };
    }
  }

  finished({ settled, rejected }: ReceivedBatch): void {
    const recent = this.#recent;
    const weight = 0.5 ** (settled / HALF_LIFE_RECORDS);
    recent.settled = recent.settled * weight + settled;
    recent.rejected = recent.rejected * weight + rejected;
  }

  problems(): string[] {
    const { settled, rejected, lastRejection } = this.#recent;
    const isRejectingMost = Math.round(rejected) >= MIN_REJECTED && rejected > settled / 2;
    return [
      ...[...this.#intakes].flatMap(({ stall }) => stall?.message ?? []),
      ...[...this.#retries.values()].flatMap(ifCurrent),
      ...this.lastingProblems(),
      ...(isRejectingMost ? [`Most records are being rejected. ${lastRejection}`] : []),
    ];
  }

  /** Those that the end of the run does not end. */
  lastingProblems(): string[] {
    return [...ifCurrent(this.#loss), ...[...this.#flow.queues].flatMap(({ problem }) => problem ?? [])];
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #check(): void {
    for (const intake of this.#intakes) {
      const stall = intake.checkLink?.() ?? this.#findStall(intake);
      const isNew = stall?.cause !== intake.stall?.cause;
      intake.stall = stall;
      if (!stall || !(isNew || this.#isOverdue(this.#reportedAt.get(intake) ?? 0))) continue;
      this.#reportedAt.set(intake, Date.now());
      this.#flow.report({ type: 'stalled', partitionId: intake.account.partitionId, ...stall });
    }
  }

  #findStall({ account, blockedSince }: Watched): Stall | undefined {
    const { oldest, partitionId, finishedThrough, movedAt } = account;
    if (oldest) return this.#isOverdue(Math.max(oldest.admittedAt, movedAt)) ? explain(oldest) : undefined;
    if (blockedSince === undefined || !this.#isOverdue(blockedSince)) return undefined;
    return {
      cause: 'budget',
      sequenceNumber: (finishedThrough?.sequenceNumber ?? -1) + 1,
      message: `Partition ${partitionId} is waiting for the budget, which other partitions' records fill.`,
    };
  }

  #isOverdue(since: number): boolean {
    return Date.now() - since >= this.timeoutMs;
  }
}

function ifCurrent(trouble: Trouble | undefined): string[] {
  return trouble && trouble.until > Date.now() ? [trouble.message] : [];
}

function explain({ account, sequenceNumber, offered }: ReceivedBatch): Stall {
  const held = `Partition ${account.partitionId} is held at event ${sequenceNumber}`;
  return offered > 0
    ? { cause: 'unsettled', sequenceNumber, message: `${held} by a record that nothing has settled. ${UNSETTLED_CURE}` }
    : { cause: 'sink', sequenceNumber, message: `${held}, waiting for a sink or a step to finish.` };
}

/** What a drain is still waiting for. */
export function describeUnsettled(intakes: Iterable<Watched>): string {
  const accounts = [...intakes].map(({ account }) => account);
  const stalls = accounts.flatMap(({ oldest }) => (oldest ? explain(oldest).message : []));
  if (stalls.length === 0) return 'Every record is settled, but the last checkpoint is not written.';
  const records = accounts.reduce((sum, { inFlight }) => sum + inFlight, 0);
  return `Unsettled records: ${records}. ${stalls.join(' ')}`;
}
