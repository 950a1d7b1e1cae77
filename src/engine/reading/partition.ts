import type { Payload } from '../../records/payload.js';
import { sleep, systemClock } from '../../support/clock.js';
import { hasCode, isRetryable } from '../../support/errors.js';
import { backoffMs } from '../../support/retry.js';
import type { Intake, Stall } from '../intake.js';
import { retryingEvent } from '../lifecycle.js';
import type { Run } from '../run.js';
import type { PartitionSnapshot, PartitionState } from '../status.js';
import { positionOf } from '../tracking/account.js';
import { Checkpointer } from './checkpointer.js';
import { Inbox } from './inbox.js';
import { Link } from './link.js';
import { Navigator } from './navigator.js';
import type { ReadOptions } from './options.js';
import { placeAfter, type Start, startedEvent, startingPlace } from './place.js';
import type { Beginning } from './start-log.js';
import type { HubEvent, PartitionRange, Position, Transport } from './transport.js';

/** What a partition is given by its supervisor, and tells it. */
export interface PartitionContext {
  readonly run: Run<Payload>;
  readonly transport: Transport;
  readonly options: ReadOptions;
  /** Whether any link of this run has been accepted. */
  hasSucceeded: boolean;
  started(beginning: Beginning): void;
  caughtUp(partitionId: string): void;
  lost(partitionId: string, reason: string): void;
}

export interface Assignment {
  readonly partitionId: string;
  readonly start: Start;
  /** With `stopWhenCaughtUp`, the partition as it stood when the run began. */
  readonly end: PartitionRange | undefined;
  /** Our own earlier hold on this partition, whose last write must not land after our first. */
  readonly predecessor: Promise<void> | undefined;
}

/** The actor for one partition that is ours: its link, its inbox, its ledger and its checkpoint writes. */
export class Partition {
  readonly #id: string;
  readonly #context: PartitionContext;
  readonly #assignment: Assignment;
  readonly #intake: Intake<Payload>;
  readonly #link: Link;
  readonly #inbox: Inbox;
  readonly #checkpointer: Checkpointer;
  readonly #stopping: AbortController = new AbortController();
  #state: Exclude<PartitionState, 'waiting'> = 'starting';
  #navigator: Navigator | undefined;
  #storing: Promise<void> | undefined;
  #isPolling: boolean = false;

  constructor(context: PartitionContext, assignment: Assignment) {
    const { run, transport, options } = context;
    this.#id = assignment.partitionId;
    this.#context = context;
    this.#assignment = assignment;
    this.#intake = run.openIntake(this.#id, () => this.#checkpointer.notify());
    this.#intake.checkLink = () => this.#checkLink();
    this.#checkpointer = new Checkpointer(this.#intake.account, options, (error) => this.#giveUp(error));
    this.#link = new Link(transport.client, this.#id, {
      opened: () => {
        context.hasSucceeded = true;
      },
      events: (events) => this.#arrived(events),
    });
    this.#inbox = new Inbox(run, this.#intake, {
      admitted: () => this.#askForMore(),
      overflowed: (lastKept) => {
        this.#navigator?.moveTo(positionOf(lastKept));
        this.#link.end();
      },
    });
    void this.#live();
  }

  /** Asks the hub where the partition ends, which a stalled link would never tell. */
  async poll(): Promise<void> {
    const navigator = this.#navigator;
    if (this.#isPolling) navigator?.loseSight();
    if (navigator === undefined || this.#isPolling) return;
    const { events } = this.#intake.account;
    this.#isPolling = true;
    try {
      navigator.observe(await this.#context.transport.client.partitionRange(this.#id));
      if (!this.#inbox.first && navigator.backlog() > 0) this.#link.expectEvents();
      this.#finishIfCaughtUp();
    } catch (error) {
      navigator.loseSight();
      // A link that brings events is sound, whatever became of this call.
      if (events === this.#intake.account.events && !this.#inbox.first) this.#link.end(error);
    }
    this.#isPolling = false;
  }

  /** Reads no more, and lets go of what was not admitted. */
  stop(): void {
    this.#state = 'finished';
    this.#stopping.abort();
    this.#link.end();
    this.#inbox.clear();
    this.#intake.blockedSince = undefined;
  }

  async handOver(): Promise<void> {
    const { account } = this.#intake;
    this.stop();
    while (account.state === 'open' && !account.isSettled) {
      this.#context.run.flushes.next('drain');
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
    await this.commit();
  }

  async commit(): Promise<void> {
    await this.#storing?.catch(() => {});
    await this.#checkpointer.flush();
  }

  /** What is still in flight is abandoned, for whoever reads the partition next. */
  async close(): Promise<void> {
    this.stop();
    this.#intake.account.close('lost', 'partition lost');
    await Promise.all([this.#checkpointer.close(), this.#link.closed, this.#assignment.predecessor]);
  }

  snapshot(): PartitionSnapshot {
    const { stored: checkpoint, storedAt } = this.#checkpointer;
    const checkpointAgeMs = storedAt === undefined ? undefined : Date.now() - storedAt;
    const oldest = this.#intake.account.oldest ?? this.#inbox.first;
    return { ...this.#intake.snapshot(this.#state), ...this.#navigator?.lag(oldest), checkpoint, checkpointAgeMs };
  }

  async #live(): Promise<void> {
    const { signal } = this.#stopping;
    await this.#assignment.predecessor;
    while (!signal.aborted) {
      try {
        await this.#attach(signal);
      } catch (error) {
        if (!signal.aborted) await this.#recover(error);
      }
      await this.#link.closed;
      await this.#inbox.emptied();
    }
  }

  /** Resolves or rejects when the link has ended. */
  async #attach(signal: AbortSignal): Promise<void> {
    const { run, transport, options } = this.#context;
    const { start } = this.#assignment;
    const isFirst = this.#navigator === undefined;
    if (isFirst) this.#checkpointer.fence = await transport.group.fence(this.#id);
    const checkpoint = isFirst ? this.#checkpointer.fence?.checkpoint : undefined;
    const range = await transport.client.partitionRange(this.#id);
    signal.throwIfAborted();
    if (checkpoint) this.#checkpointer.loaded(checkpoint);
    const place = checkpoint ? placeAfter(checkpoint) : startingPlace(start, range);
    this.#navigator ??= new Navigator(this.#intake.account, place, range, options);
    if (isFirst) {
      run.report(startedEvent(this.#id, checkpoint, start));
      const retained = range.last.sequenceNumber + 1 - range.firstSequenceNumber;
      const backlog = this.#navigator.backlog();
      this.#context.started({ partitionId: this.#id, start: checkpoint ? undefined : start, backlog, retained });
    }
    const cursor = this.#navigator.nextCursor(range);
    const { toStore } = this.#navigator;
    this.#storing = toStore && this.#store(toStore);
    await this.#storing;
    // Attaching with an epoch would detach a new owner, and one that came before our write may start further on.
    if ((toStore || !isFirst) && !signal.aborted) await this.#confirm();
    this.#finishIfCaughtUp();
    signal.throwIfAborted();
    this.#state = 'reading';
    await this.#link.receive(cursor, this.#inbox.freeBytes);
  }

  /** Whoever owns it after the confirmation looks at the hub later than we did, so we cannot pass what they read. */
  async #store(start: Position): Promise<void> {
    await this.#confirm();
    this.#intake.account.skipTo(start);
    await this.#checkpointer.flush();
  }

  /** A no closes the partition, so that nothing more is read or written. */
  async #confirm(): Promise<void> {
    if (!(await this.#context.transport.group.confirm(this.#id))) this.#lose('another replica has claimed it');
  }

  #arrived(events: readonly HubEvent[]): void {
    const lastWanted = this.#assignment.end?.last.sequenceNumber ?? Number.POSITIVE_INFINITY;
    this.#context.hasSucceeded = true;
    for (const event of this.#navigator?.receive(events) ?? []) {
      if (event.sequenceNumber <= lastWanted) this.#inbox.push(event);
    }
    this.#askForMore();
  }

  #askForMore(): void {
    this.#link.request(this.#inbox.freeBytes);
    this.#finishIfCaughtUp();
  }

  #finishIfCaughtUp(): void {
    const { end } = this.#assignment;
    if (end === undefined || this.#state === 'finished' || this.#inbox.first) return;
    if (!this.#navigator?.reach(end)) return;
    this.stop();
    this.#context.caughtUp(this.#id);
  }

  async #recover(error: unknown): Promise<void> {
    const { run, hasSucceeded } = this.#context;
    if (hasCode(error, 'position-out-of-range')) this.#navigator?.refused();
    else if (hasCode(error, 'partition-stolen') || !isRetryable(error, hasSucceeded)) return this.#giveUp(error);
    this.#state = 'retrying';
    this.#navigator?.loseSight();
    const attempt = this.#link.countFailure();
    const delayMs = backoffMs(attempt, {});
    run.report(retryingEvent('receive', { attempt, delayMs, error }, this.#id));
    await sleep(systemClock, delayMs, this.#stopping.signal);
  }

  #giveUp(error: unknown): void {
    if (hasCode(error, 'partition-stolen')) this.#lose('another reader has taken it');
    else this.#context.run.fail(error);
  }

  /** Late news of a hold that has ended must not end our next hold on the same partition. */
  #lose(reason: string): void {
    if (this.#intake.account.state === 'open') this.#context.lost(this.#id, reason);
  }

  #checkLink(): Stall | undefined {
    const { timeoutMs } = this.#context.run.watchdog;
    if (!this.#link.hasBeenSilentFor(timeoutMs)) return undefined;
    this.#link.end();
    const sequenceNumber = this.#navigator?.nextSequenceNumber ?? 0;
    const silent = `Partition ${this.#id} has a backlog from event ${sequenceNumber}, but its link has brought nothing`;
    return { cause: 'link', sequenceNumber, message: `${silent} for ${timeoutMs} ms. The link is being reopened.` };
  }
}
