import { hasCode, isRetryable, isThrottling } from '../../support/errors.js';
import { delayAfter } from '../../support/retry.js';
import { Actor, type Failed } from '../actor.js';
import { retryingEvent } from '../lifecycle.js';
import type { Run } from '../run.js';
import type { StateOwner } from '../state/owner.js';
import type { Tributary } from '../state/tributary.js';
import type { PartitionSnapshot } from '../status.js';
import { type Position, positionOf } from '../tracking/delivery.js';
import type { Tenure } from '../tracking/tenure.js';
import { Committer } from './committer.js';
import { PartitionCursor, type ReadingTask } from './cursor.js';
import { Inbox } from './inbox.js';
import type { Beginning } from './start-log.js';
import type { Cursor, HubEvent, PartitionRange, Receiver, Transport } from './transport.js';

/** A link that lasted this long did not fail for the reason that the one before it did. */
const HEALTHY_LINK_MS = 30_000;
/** A link that has been open this long would have brought any events that it has. */
const QUIET_MS = 2000;

/** What a partition is given by its supervisor. */
export interface Assignment extends ReadingTask {
  readonly run: Run<unknown>;
  readonly transport: Transport;
  /** The end of our own earlier tenure, whose last write should not land after our first. */
  readonly predecessor: Promise<void> | undefined;
  /** Set if the pipeline has state. Its merge then admits the events, and its commits lead the checkpoint. */
  readonly owner: StateOwner | undefined;
  /** Whether any link of this run has been accepted. Until then, a refusal is a mistake in the settings. */
  hasSucceeded(): boolean;
  tell(news: News): void;
}

/** What a partition tells its supervisor. */
export type News =
  | { readonly type: 'accepted' }
  | { readonly type: 'begun'; readonly beginning: Beginning }
  | { readonly type: 'caughtUp'; readonly partitionId: string }
  | { readonly type: 'lost'; readonly partitionId: string; readonly reason: string };

type State =
  /** Finding out where the next link starts, and whether the partition is still ours. */
  | { readonly name: 'locating' }
  | { readonly name: 'reading'; readonly receiver: Receiver; readonly cursor: PartitionCursor; readonly since: number }
  /** After a failure. */
  | { readonly name: 'retrying' }
  /** With no link, until the inbox is empty. */
  | { readonly name: 'detached' }
  | { readonly name: 'finished' };

type Located = { readonly type: 'located'; readonly cursor: PartitionCursor; readonly after: Cursor };

type Message =
  | Located
  | { readonly type: 'events'; readonly events: readonly HubEvent[] }
  | { readonly type: 'polled'; readonly error?: unknown }
  | { readonly type: 'merged'; readonly last: Position | undefined; readonly isAwaited: boolean }
  | { readonly type: 'opened' | 'quiet' | 'turn' | 'retry' | 'poll' | 'silent' | 'finish' };

/** The actor for one tenure of a partition: it keeps a link open, and admits what that brings as there is room. */
export class Partition extends Actor<State, Message> {
  readonly tenure: Tenure;
  readonly #id: string;
  readonly #run: Run<unknown>;
  readonly #inbox: Inbox;
  readonly #tributary: Tributary | undefined;
  /** Both are made once the checkpoint is known. */
  #cursor: PartitionCursor | undefined;
  #committer: Committer | undefined;
  #linkClosed: Promise<void> | undefined;
  #storing: Promise<void> | undefined;
  #polling: Promise<void> | undefined;
  #failuresInARow: number = 0;
  /** Since when its link has had credit and a backlog, and has brought nothing. */
  #silentSince: number | undefined;
  #hasHeardSincePoll: boolean = false;

  constructor(private readonly assignment: Assignment) {
    super(assignment.run.clock, { name: 'detached' });
    this.#id = assignment.partitionId;
    this.#run = assignment.run;
    this.#inbox = new Inbox(this.#run.budget);
    this.tenure = this.#run.beginTenure(this.#id, () => this.#moved());
    this.tenure.mayRunOut = Boolean(assignment.options.stopWhenCaughtUp || assignment.options.endPosition);
    this.#tributary = assignment.owner?.add({
      tenure: this.tenure,
      inbox: this.#inbox,
      isReadToEnd: () => this.#cursor?.backlog === 0,
      poll: () => void this.#poll(),
      merged: (last, isAwaited) => this.tell({ type: 'merged', last, isAwaited }),
      committed: () => this.#moved(),
    });
    this.#locate();
  }

  protected override receive(message: Message | Failed): void {
    switch (message.type) {
      case 'located':
        if (!this.#finishIfCaughtUp()) this.#attach(message);
        this.#wakeMerge();
        break;
      case 'opened':
        this.assignment.tell({ type: 'accepted' });
        this.after(QUIET_MS, { type: 'quiet' });
        break;
      case 'quiet':
        this.#cursor?.accepted();
        this.#finishIfCaughtUp();
        break;
      case 'events':
        this.#arrived(message.events);
        break;
      case 'turn':
        if (this.#tributary) this.#wakeMerge();
        else this.#admit();
        break;
      case 'merged':
        this.#merged(message.last, message.isAwaited);
        break;
      case 'poll':
        // The last one is still unanswered.
        if (this.#polling) this.#cursor?.observe(undefined);
        else if (this.state.name !== 'finished') void this.#poll();
        break;
      case 'polled':
        this.#polled(message.error);
        this.#wakeMerge();
        break;
      case 'silent':
        this.#reopenIfSilent();
        break;
      case 'failed':
        this.#recover(message.error);
        break;
      case 'retry':
        this.#detach();
        break;
      case 'finish':
        this.#finish();
    }
  }

  /** Reads no more, and resolves when all that was admitted is settled and committed. */
  async handOver(): Promise<void> {
    this.tell({ type: 'finish' });
    const stateCommitted = this.assignment.owner?.drain();
    await this.#storing?.catch(() => {});
    await Promise.all([this.tenure.drain(), stateCommitted]);
    await this.#committer?.flush();
    // Events that expired unread must be reported by somebody.
    while (this.#cursor?.hasGaps && !this.isStopped) await this.#poll();
  }

  /** What an actor has taken in cannot be given back. */
  giveBack(): void {
    if (!this.#tributary) this.tenure.giveBack();
  }

  snapshot(): PartitionSnapshot {
    const { stored: checkpoint, storedAt } = this.#committer ?? {};
    const checkpointAgeMs = storedAt === undefined ? undefined : this.clock.now() - storedAt;
    const lag = this.#cursor?.lag(this.tenure.oldest ?? this.#inbox.first);
    return { ...this.tenure.snapshot(this.#status), ...lag, checkpoint, checkpointAgeMs };
  }

  /** What is still in flight is abandoned, for whoever reads the partition next. */
  protected override async cleanUp(childrenStopped: Promise<unknown>): Promise<void> {
    this.tenure.end('lost', 'partition lost');
    this.#inbox.clear();
    await Promise.all([childrenStopped, this.#linkClosed, this.assignment.predecessor]);
  }

  get #status(): PartitionSnapshot['state'] {
    const { name } = this.state;
    if (name !== 'locating' && name !== 'detached') return name;
    if (this.#failuresInARow > 0) return 'retrying';
    return this.#linkClosed ? 'reading' : 'starting';
  }

  /** Other replicas may be waiting for the last checkpoint of a partition that has caught up. */
  #moved(): void {
    if (this.state.name === 'finished' && !this.tenure.oldest) void this.#committer?.flush();
    else this.#committer?.tell({ type: 'moved' });
  }

  #locate(): void {
    this.become({ name: 'locating' });
    this.perform((signal) => this.#findStart(signal));
  }

  async #findStart(signal: AbortSignal): Promise<Located> {
    const { partitionId, transport, options, start, predecessor, owner } = this.assignment;
    await Promise.all([predecessor, this.#linkClosed]);
    signal.throwIfAborted();
    const fence = this.#cursor ? undefined : await transport.group.fence(this.#id);
    const checkpoint = fence && owner ? await owner.resume(this.#id, fence.checkpoint) : fence?.checkpoint;
    const answer = this.#tributary?.expectAnswer();
    const range = await transport.client.partitionRange(this.#id);
    signal.throwIfAborted();
    this.#cursor ??= new PartitionCursor(this.assignment, checkpoint, range);
    if (fence) {
      const progress = (): Position | undefined =>
        owner ? owner.committedThrough(this.#id) : this.tenure.finishedThrough;
      this.#committer = this.adopt(
        new Committer(this.tenure, progress, fence, options, (error) => this.#giveUp(error)),
      );
      const { backlog } = this.#cursor;
      const retained = range.last.sequenceNumber + 1 - range.firstSequenceNumber;
      this.assignment.tell({ type: 'begun', beginning: { partitionId, checkpoint, start, backlog, retained } });
    }
    const { after, toStore } = this.#cursor.plan(range);
    if (this.#committer) this.#committer.hubCreatedAt = range.hubCreatedAt;
    if (this.#tributary) this.#tributary.hubCreatedAt = range.hubCreatedAt;
    answer?.(range);
    if (owner) this.#moved();
    // Ownership is confirmed first. A later owner then sees the hub later than we did, so this skips nothing of theirs.
    this.#storing = toStore && this.#confirm().then(() => this.#store(toStore));
    await this.#storing;
    // Attaching with an epoch would detach a new owner, and one that came before our write may start further on.
    if ((toStore || !fence) && !signal.aborted) await this.#confirm();
    return { type: 'located', cursor: this.#cursor, after };
  }

  async #store(position: Position): Promise<void> {
    if (this.#tributary) await this.assignment.owner?.skipTo(this.#tributary, position);
    else this.tenure.skipTo(position);
    await this.#committer?.flush();
  }

  /** Stops the partition if it is no longer ours, so that nothing more is read or written. */
  async #confirm(): Promise<void> {
    if (!(await this.assignment.transport.group.confirm(this.#id))) this.#lose('another replica has claimed it');
  }

  #attach({ cursor, after }: Located): void {
    const receiver = this.assignment.transport.client.openReceiver(this.#id, after, {
      opened: () => this.tell({ type: 'opened' }),
      events: (events) => this.tell({ type: 'events', events }),
      failed: (error) => this.tell({ type: 'failed', error }),
    });
    this.become({ name: 'reading', receiver, cursor, since: this.clock.now() });
    this.onLeaving(() => {
      this.#linkClosed = receiver.close();
      this.#silentSince = undefined;
      this.#inbox.repay();
    });
    this.#inbox.lastKept = undefined;
    this.#askForMore();
  }

  #arrived(events: readonly HubEvent[]): void {
    this.assignment.tell({ type: 'accepted' });
    this.#failuresInARow = 0;
    this.#hasHeardSincePoll = true;
    this.#endSilence();
    const wanted = this.#cursor?.receive(events);
    if (wanted === undefined) this.#detach();
    else {
      if (this.#cursor?.hasGaps) void this.#poll();
      this.#inbox.push(wanted);
      this.#tributary?.arrived(wanted);
      this.#run.budget.nextTurn(this.#takeTurn);
      this.#askForMore();
    }
  }

  readonly #takeTurn = (): void => this.tell({ type: 'turn' });

  /** Admits one chunk, and then lets the other partitions have a turn. */
  #admit(): void {
    const [run, tenure, inbox] = [this.#run, this.tenure, this.#inbox];
    let last: HubEvent | undefined;
    // Room is asked for again after each event, since a step may make much more of it.
    while (inbox.first && run.isReading && tenure.hasRoom && !tenure.isChunkFull) {
      last = inbox.shift() as HubEvent;
      if (last.isMarker) tenure.skipTo(positionOf(last));
      else run.admit(tenure, last);
    }
    // Before the seal, which may give the event's buffer back.
    if (last) inbox.lastKept = positionOf(last);
    tenure.seal();
    if (!run.isReading || this.isStopped) return;
    // A loan is asked for again on a later turn, behind those who wait for one.
    const hasRepaid = last !== undefined && inbox.repay();
    if (inbox.first && !tenure.hasRoom) {
      tenure.awaitRoom(this.#takeTurn);
      this.#trim();
    } else if (inbox.first || hasRepaid) run.budget.nextTurn(this.#takeTurn);
    if (!this.#finishIfCaughtUp() && !hasRepaid) this.#readOn();
  }

  #wakeMerge(): void {
    if (this.#tributary) this.assignment.owner?.wake(this.#tributary);
  }

  #merged(last: Position | undefined, isAwaited: boolean): void {
    this.tenure.seal();
    if (last) {
      this.#inbox.lastKept = last;
      this.#inbox.repay();
    }
    this.#trim();
    this.#readOn(isAwaited);
  }

  #trim(): void {
    const { first } = this.#inbox;
    if (!first || this.state.name !== 'reading' || !this.#inbox.trim()) return;
    this.#tributary?.dropped(first);
    this.state.cursor.rewindTo(this.#inbox.lastKept);
    this.become({ name: 'detached' });
  }

  #readOn(isAwaited: boolean = false): void {
    if (this.state.name === 'detached') this.#detach();
    else this.#askForMore(isAwaited);
  }

  /** The one that a merge waits for gets an event without a loan, or those who have the loans would wait for ever. */
  #askForMore(isAwaited: boolean = false): void {
    if (this.state.name !== 'reading') return;
    const room = this.#inbox.room(this.state.cursor.backlog > 0) || Number(isAwaited);
    this.state.receiver.request(this.state.cursor.hasPassedEndTime ? 0 : room);
    if (this.#inbox.first) return;
    if (room > 0) this.tenure.blockedSince = undefined;
    else if (!this.#tributary) this.tenure.awaitRoom(this.#takeTurn);
  }

  #detach(): void {
    this.become({ name: 'detached' });
    if (!this.#inbox.first) this.#locate();
  }

  #finishIfCaughtUp(): boolean {
    if (this.state.name === 'finished' || this.#inbox.first || !this.#cursor?.hasReachedEnd()) return false;
    this.#finish();
    this.assignment.tell({ type: 'caughtUp', partitionId: this.#id });
    return true;
  }

  /** Lets go of what was not admitted. */
  #finish(): void {
    this.become({ name: 'finished' });
    this.#inbox.clear();
    this.tenure.blockedSince = undefined;
    this.#endSilence();
    this.#moved();
  }

  /** Asks the hub where the partition ends, which a stalled link would never tell. */
  #poll(): Promise<void> | undefined {
    if (this.#polling || this.#cursor === undefined) return this.#polling;
    const takers = [this.#cursor.expectAnswer(), this.#tributary?.expectAnswer()];
    const answered = (range: PartitionRange | undefined, error?: unknown): void => {
      this.#polling = undefined;
      for (const take of takers) take?.(range);
      this.tell({ type: 'polled', error });
    };
    const { client } = this.assignment.transport;
    this.#hasHeardSincePoll = false;
    this.#polling = client.partitionRange(this.#id).then(answered, (error: unknown) => answered(undefined, error));
    return this.#polling;
  }

  /** A poll that fails closes no link, since the service rations these calls. It matters only while the link is quiet. */
  #polled(error: unknown): void {
    if (this.state.name !== 'reading' || this.#finishIfCaughtUp()) return;
    const { cursor } = this.state;
    if (cursor.hasGaps) void this.#poll();
    if (this.#hasHeardSincePoll || this.#inbox.first || this.tenure.blockedSince !== undefined) return;
    if (error !== undefined) this.#pollFailed(error);
    else if (cursor.isOfEarlierHub) this.#detach();
    else if (cursor.backlog === 0) {
      this.#endSilence();
      if (this.#inbox.repay()) this.#askForMore();
    } else if (this.#silentSince === undefined) {
      this.#silentSince = this.clock.now();
      this.after(this.#run.watchdog.timeoutMs + 1, { type: 'silent' });
    }
  }

  #pollFailed(error: unknown): void {
    const setback = { attempt: 1, delayMs: this.#run.watchdog.intervalMs, error };
    if (!isRetryable(error, this.assignment.hasSucceeded())) this.#giveUp(error);
    else if (!isThrottling(error)) this.#run.report(retryingEvent('receive', setback, this.#id));
  }

  #endSilence(): void {
    this.#silentSince = undefined;
    if (this.tenure.stall?.cause === 'link') this.tenure.stall = undefined;
  }

  #reopenIfSilent(): void {
    const { watchdog } = this.#run;
    if (this.#silentSince === undefined || this.clock.now() - this.#silentSince < watchdog.timeoutMs / 2) return;
    const sequenceNumber = this.#cursor?.nextSequenceNumber ?? 0;
    const silent = `Partition ${this.#id} has a backlog from event ${sequenceNumber}, but its link has brought nothing`;
    const message = `${silent} for ${watchdog.timeoutMs} ms. The link is being reopened.`;
    this.#detach();
    watchdog.stalled(this.tenure, { cause: 'link', sequenceNumber, message });
  }

  #recover(error: unknown): void {
    const { state } = this;
    const isRefusal = hasCode(error, 'position-out-of-range');
    const isWeather = isRetryable(error, this.assignment.hasSucceeded()) && !hasCode(error, 'partition-stolen');
    if (state.name === 'reading' && this.clock.now() - state.since > HEALTHY_LINK_MS) this.#failuresInARow = 0;
    const attempt = ++this.#failuresInARow;
    if (isRefusal) this.#cursor?.refused();
    // The cursor tells of a refusal itself, once it knows what to make of it.
    if (isRefusal && attempt === 1) this.#detach();
    else if (isRefusal || isWeather) {
      const delayMs = delayAfter(error, attempt, {}, this.clock);
      this.become({ name: 'retrying' });
      this.after(delayMs, { type: 'retry' });
      this.#cursor?.observe(undefined);
      this.#run.report(retryingEvent('receive', { attempt, delayMs, error }, this.#id));
    } else this.#giveUp(error);
  }

  #giveUp(error: unknown): void {
    if (hasCode(error, 'partition-stolen')) this.#lose('another reader has taken it');
    else this.#run.fail(error);
  }

  /** Late news of a tenure that has ended must not end our next one of the same partition. */
  #lose(reason: string): void {
    if (!this.isStopped) this.assignment.tell({ type: 'lost', partitionId: this.#id, reason });
  }
}
