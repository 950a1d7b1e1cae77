import { ByteSlice } from '../../support/byte-slice.js';
import { RxhubError } from '../../support/errors.js';
import { sizeOf } from '../../support/size.js';
import type { Flow, Rejection } from '../flow.js';
import type { ReceivedBatch } from '../tracking/account.js';
import { describeOrigin, type Origin } from '../tracking/delivery.js';
import type { Stake } from '../tracking/stake.js';
import { DEFAULT_LIMITS } from './batch.js';
import { bytesToKeep, DeadLetter, type SharedPart } from './dead-letter.js';
import { type Sendable, Sender } from './sender.js';
import type { Sink } from './sink.js';

export interface RejectOptions {
  /** Gets each rejected record, with its bytes, reason and position. The checkpoint waits for that write. */
  readonly deadLetter?: Sink<DeadLetter> | undefined;
  /**
   * With no `deadLetter`, a hub halts at a rejected record, and any other source errors once it has delivered the rest.
   * `report` only logs the position, and goes on. `halt` ends any run at once, and writes no dead letter.
   */
  readonly onReject?: 'report' | 'halt' | undefined;
}

const CURE = "To keep such records and go on, give the source a deadLetter sink; to lose them, set onReject: 'report'.";
/** A part of this size costs about what the rest of a letter does, so each letter may have its own copy. */
const SMALL_PART_BYTES = 512;
/** How much of larger parts the letters of one event may repeat. */
const MAX_REPEATED_BYTES = 256 * 1024;

/** The large parts that an event's letters have held so far, with their sizes. */
interface Written {
  readonly parts: Map<unknown, number>;
  repeatedBytes: number;
}

/** Puts one subscription's rejected records on the record. Each holds its checkpoint back until then. */
export class Rejections {
  readonly #flow: Flow;
  readonly #response: Sender<DeadLetter> | 'halt' | 'report' | 'fail-at-end';
  readonly #cure: string | undefined;
  readonly #keptIn: string;
  readonly #written: WeakMap<object, Written> = new WeakMap();
  /** The first record that is kept nowhere, unless that was asked for. */
  #unkept: { readonly first: string; readonly cause: unknown } | undefined;
  #count: number = 0;

  /** @param hasCheckpoint Whether halting leaves the rest to be read later. */
  constructor(flow: Flow, { deadLetter, onReject }: RejectOptions, hasCheckpoint: boolean) {
    this.#flow = flow;
    this.#cure = onReject === undefined ? CURE : undefined;
    this.#keptIn = deadLetter?.destination ? ` Its dead letter is in ${deadLetter.destination.name}.` : '';
    if (deadLetter && onReject !== 'halt') {
      const failed = (error: unknown): void => flow.fail(error);
      const owner = { name: 'The deadLetter sink', isPrivate: true, sent() {}, failed };
      // No option reaches these sends, so a pipeline that has turned propagation off could not turn it off here.
      this.#response = new Sender(deadLetter, { propagate: false }, owner);
    } else {
      this.#response = onReject ?? (hasCheckpoint ? 'halt' : 'fail-at-end');
    }
  }

  add(stake: Stake, rejection: Rejection): void {
    const { origin } = stake;
    const { reason, by: rejectedBy, cause } = rejection;
    const message = `Rejected ${describeOrigin(origin)} (${rejectedBy}): ${reason.replace(/\.$/, '')}.`;
    const settle = (deadLettered: boolean): void => {
      if (this.#response === 'fail-at-end') this.#unkept ??= { first: message, cause };
      this.#count++;
      stake.settle('rejected');
      const told = deadLettered ? message + this.#keptIn : message;
      this.#flow.report({ type: 'rejected', origin, reason, rejectedBy, cause, deadLettered, message: told });
    };
    const { state } = stake.batch.account;
    const response = state === 'open' ? this.#response : 'report';
    if (state === 'lost') stake.settle('abandoned');
    else if (response === 'halt') this.#flow.fail(this.#error(message, cause));
    else if (typeof response === 'string') settle(false);
    else this.#post(response, stake, this.#letterFor(stake, origin, rejection), message, () => settle(true));
  }

  /** Every letter is written by the time that a drain gets here. */
  async close(): Promise<void> {
    if (typeof this.#response !== 'string') await this.#response.close();
  }

  /** A run that has lost records must not complete as if it had not. */
  throwIfUnkept(): void {
    if (!this.#unkept) return;
    const { first, cause } = this.#unkept;
    const count = this.#count;
    const problem = count === 1 ? first : `${count} records were rejected, and are kept nowhere. The first: ${first}`;
    throw this.#error(problem, cause);
  }

  #error(problem: string, cause: unknown): RxhubError {
    return new RxhubError('record-rejected', problem, { setting: 'onReject', cure: this.#cure, cause });
  }

  #letterFor({ event, original }: Stake, origin: Origin, { reason, by, key }: Rejection): DeadLetter {
    const written = this.#written.get(event) ?? { parts: new Map(), repeatedBytes: 0 };
    this.#written.set(event, written);
    const inEarlierLetter: SharedPart[] = [];
    if (!mayWrite(written, event, () => sizeOf([origin.properties, origin.systemProperties]))) {
      inEarlierLetter.push('properties');
    }
    // Each of the records that `flatMapValue` made from one has that one as its original.
    if (!mayWrite(written, original, () => sizeOf(original))) inEarlierLetter.push('bytes');
    const bytes = inEarlierLetter.includes('bytes') ? undefined : bytesToKeep(original);
    const isPart = original instanceof ByteSlice && !original.equals(event.value);
    return new DeadLetter({ reason, rejectedBy: by, origin, key, bytes, isPart, inEarlierLetter });
  }

  #post(sender: Sender<DeadLetter>, stake: Stake, letter: DeadLetter, message: string, written: () => void): void {
    const refused = (why: string): void => {
      if (letter.bytes !== undefined) {
        this.#post(sender, stake, letter.withoutBytes(), message, written);
        return;
      }
      const problem = `${message} The deadLetter sink refused it too, even without its bytes: ${why}`;
      this.#flow.fail(new RxhubError('dead-letter-refused', problem, { setting: 'deadLetter' }));
    };
    stake.charge(letter.byteLength);
    sender.push([new Envelope(stake, letter, written, refused)], DEFAULT_LIMITS);
  }
}

/** Whether one more letter may hold this part, or the letters of one event would outgrow it without limit. */
function mayWrite(written: Written, part: unknown, measure: () => number): boolean {
  const bytes = written.parts.get(part);
  if (bytes === undefined) {
    const size = measure();
    if (size > SMALL_PART_BYTES) written.parts.set(part, size);
    return true;
  }
  if (written.repeatedBytes + bytes > MAX_REPEATED_BYTES) return false;
  written.repeatedBytes += bytes;
  return true;
}

/** A dead letter on its way. It is no claim, so rejecting it makes no further letter. */
class Envelope implements Sendable<DeadLetter> {
  readonly key: undefined = undefined;
  readonly #stake: Stake;
  readonly #written: () => void;
  readonly #refused: (why: string) => void;
  #state: 'held' | 'settled' | 'rejected' = 'held';

  constructor(
    stake: Stake,
    readonly value: DeadLetter,
    written: () => void,
    refused: (why: string) => void,
  ) {
    this.#stake = stake;
    this.#written = written;
    this.#refused = refused;
  }

  get origin(): Origin {
    return this.value.origin;
  }

  get received(): ReceivedBatch {
    return this.#stake.batch;
  }

  get flow(): Flow {
    return this.#stake.batch.account.flow;
  }

  get size(): number {
    return this.value.byteLength;
  }

  get isHeld(): boolean {
    return this.#state === 'held';
  }

  get isRejected(): boolean {
    return this.#state === 'rejected';
  }

  get isLost(): boolean {
    return this.#stake.batch.account.state === 'lost';
  }

  charge(bytes: number): void {
    this.#stake.charge(bytes);
  }

  ack(): void {
    if (this.#close('settled')) this.#written();
  }

  reject(why: string): void {
    if (this.#close('rejected')) this.#refused(why);
  }

  abandon(): void {
    if (this.#close('settled')) this.#stake.settle('abandoned');
  }

  #close(state: 'settled' | 'rejected'): boolean {
    if (!this.isHeld) return false;
    this.#state = state;
    return true;
  }
}
