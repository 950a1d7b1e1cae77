import type { ReceivedBatch } from './account.js';
import { DEFAULT_LIMITS } from './batch.js';
import { bytesOf, DeadLetter } from './dead-letter.js';
import { describeOrigin, type Origin } from './delivery.js';
import { RxhubError } from './errors.js';
import type { Flow } from './flow.js';
import { type Sendable, Sender } from './sender.js';
import type { Sink } from './sink.js';
import type { Stake } from './stake.js';

export interface RejectOptions {
  /** Gets each rejected record, with its bytes, reason and position. The checkpoint waits for that write. */
  readonly deadLetter?: Sink<DeadLetter> | undefined;
  /**
   * `report`, the default, goes on, and logs the position as an error if there is no `deadLetter`. `halt` ends the run,
   * and writes no dead letter.
   */
  readonly onReject?: 'report' | 'halt' | undefined;
}

/** A letter's fields besides its bytes. */
const ENVELOPE_BYTES = 512;
const NO_SINK_ADVICE = ' With no deadLetter sink, rejected records survive only in their source.';

/** Puts one subscription's rejected records on the record. Each holds its checkpoint back until then. */
export class Rejections {
  readonly #flow: Flow;
  readonly #halts: boolean;
  readonly #sender: Sender<DeadLetter> | undefined;
  #advice: string = NO_SINK_ADVICE;

  constructor(flow: Flow, { deadLetter, onReject }: RejectOptions) {
    this.#flow = flow;
    this.#halts = onReject === 'halt';
    // No option reaches these sends, so a pipeline that has turned propagation off could not turn it off here.
    this.#sender =
      deadLetter && new Sender(deadLetter, { propagate: false }, { sent() {}, failed: (error) => flow.fail(error) });
  }

  add(stake: Stake, reason: string, key: string | undefined): void {
    const { origin } = stake;
    const message = `Rejected ${describeOrigin(origin)}: ${reason.replace(/\.$/, '')}.`;
    const { state } = stake.batch.account;
    if (state === 'lost') {
      stake.settle('abandoned');
    } else if (this.#halts && state === 'open') {
      this.#flow.fail(new RxhubError('record-rejected', message, { setting: 'onReject' }));
    } else if (this.#sender && state === 'open') {
      const letter = new DeadLetter(reason, origin, key, bytesOf(stake.original));
      this.#post(this.#sender, stake, letter, message);
    } else {
      const advice = this.#sender ? '' : this.#advice;
      this.#advice = '';
      stake.settle('rejected');
      this.#flow.report({ type: 'rejected', origin, reason, deadLettered: false, message: message + advice });
    }
  }

  /** Every letter is written by the time that a drain gets here. */
  async close(): Promise<void> {
    await this.#sender?.close();
  }

  #post(sender: Sender<DeadLetter>, stake: Stake, letter: DeadLetter, message: string): void {
    const { origin, reason } = letter;
    const written = (): void => {
      stake.settle('rejected');
      this.#flow.report({ type: 'rejected', origin, reason, deadLettered: true, message });
    };
    const refused = (why: string): void => {
      if (letter.bytes !== undefined) {
        this.#post(sender, stake, letter.withoutBytes(), message);
        return;
      }
      const problem = `${message} The deadLetter sink refused it too, even without its bytes: ${why}`;
      this.#flow.fail(new RxhubError('dead-letter-refused', problem, { setting: 'deadLetter' }));
    };
    stake.charge(ENVELOPE_BYTES);
    sender.push([new Envelope(stake, letter, written, refused)], DEFAULT_LIMITS);
  }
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
    return ENVELOPE_BYTES + (this.value.bytes?.length ?? 0);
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
