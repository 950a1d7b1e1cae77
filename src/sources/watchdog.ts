import type { ReceivedBatch } from '../core/account.js';
import type { Flow } from '../core/flow.js';
import type { LifecycleEvent } from '../core/lifecycle.js';
import type { Intake, Stall } from './intake.js';

type Watched = Pick<Intake<unknown>, 'account' | 'blockedSince' | 'stall' | 'checkLink'>;

const CHECKS_PER_TIMEOUT = 4;
/** A retry counts as a problem until this long after it was due, unless it fails again. */
const RETRY_GRACE_MS = 2000;

const UNSETTLED_CURE =
  'A stock operator such as filter() may have lost it: use filterValue() or flatMapValue(). ' +
  'A subscriber that gets deliveries must ack() or reject() each.';

/** Reports each partition that stands still for `timeoutMs`, with the cause, and again each `timeoutMs` after that. */
export class Watchdog {
  readonly #flow: Pick<Flow, 'report'>;
  readonly #intakes: Iterable<Watched>;
  readonly #timer: NodeJS.Timeout;
  readonly #reportedAt: WeakMap<Watched, number> = new WeakMap();
  readonly #retries: Map<string, { readonly message: string; readonly until: number }> = new Map();

  constructor(
    flow: Pick<Flow, 'report'>,
    intakes: Iterable<Watched>,
    readonly timeoutMs: number,
  ) {
    this.#flow = flow;
    this.#intakes = intakes;
    this.#timer = setInterval(() => this.#check(), timeoutMs / CHECKS_PER_TIMEOUT);
  }

  note(event: LifecycleEvent): void {
    if (event.type !== 'retrying') return;
    this.#retries.set(event.operation, { message: event.message, until: Date.now() + event.delayMs + RETRY_GRACE_MS });
  }

  problems(): string[] {
    const retries = [...this.#retries.values()].filter(({ until }) => until > Date.now());
    const stalls = [...this.#intakes].flatMap(({ stall }) => stall ?? []);
    return [...stalls, ...retries].map(({ message }) => message);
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
