import { asRefusal, type Refusal, tooLarge } from '../refusal.js';
import { errorFields, type Flow, type Transfer, types } from './frames.js';
import { Link } from './link.js';
import { Scratch } from './scratch.js';

/** How many messages a client may have unconfirmed on one link. Generous, since the JS SDK sleeps when it has none. */
const CREDIT = 1000;
const ACCEPTED = 0x24;
const REJECTED = 0x25;

export interface IncomingMessage {
  /** Good only during `receive`. */
  readonly bytes: Buffer;
  readonly format: number;
  /** Accepts the message, or rejects it with the refusal given. */
  settle(refusal?: Refusal): void;
}

export interface Intake {
  readonly maxMessageBytes: number;
  readonly properties?: object;
  /** Settles the message, now or later. A throw rejects it. */
  receive(message: IncomingMessage): void;
  withholdsCredit?(): boolean;
}

interface Arrival {
  readonly first: Transfer;
  bytes: number;
}

/** A link on which the client sends. */
export class IncomingLink extends Link {
  private intake: Intake | undefined;
  private arrival: Arrival | undefined;
  private readonly message = new Scratch();
  private deliveryCount: number = this.attach.initial_delivery_count ?? 0;
  private credit = 0;
  private unsettled = 0;

  accept(intake: Intake): void {
    this.intake = intake;
    this.answer({ max_message_size: intake.maxMessageBytes, properties: intake.properties ?? {} });
    this.grantCredit();
  }

  /** Tops the credit up, or takes it all back while it is withheld. */
  grantCredit(): void {
    if (this.state !== 'attached') return;
    this.credit = this.intake?.withholdsCredit?.() ? 0 : Math.max(0, CREDIT - this.unsettled);
    this.session.sendFlow({ handle: this.handle, delivery_count: this.deliveryCount, link_credit: this.credit });
  }

  flow({ echo }: Flow): void {
    if (echo) this.grantCredit();
  }

  transfer(transfer: Transfer, payload: Buffer = Buffer.alloc(0)): void {
    const { intake } = this;
    if (this.state !== 'attached' || intake === undefined) return;
    const arrival = this.arrival ?? { first: transfer, bytes: 0 };
    arrival.bytes += payload.length;
    if (arrival.bytes <= intake.maxMessageBytes) this.message.append(payload);
    this.arrival = transfer.more && !transfer.aborted ? arrival : undefined;
    if (this.arrival !== undefined) return;
    this.deliveryCount = (this.deliveryCount + 1) >>> 0;
    this.credit--;
    if (!transfer.aborted) this.deliver(arrival, intake);
    this.message.discard();
  }

  private deliver({ first, bytes }: Arrival, intake: Intake): void {
    const settle = (refusal?: Refusal): void => this.settle(first, refusal);
    this.unsettled++;
    try {
      if (bytes > intake.maxMessageBytes) throw tooLarge(bytes, intake.maxMessageBytes);
      intake.receive({ bytes: this.message.bytes, format: first.message_format ?? 0, settle });
    } catch (error) {
      settle(asRefusal(error));
    }
  }

  private settle({ delivery_id, settled }: Transfer, refusal: Refusal | undefined): void {
    if (this.state !== 'attached') return;
    this.unsettled--;
    if (!settled) {
      const state = refusal
        ? types.wrap_described([types.wrap_error(errorFields(refusal))], REJECTED)
        : types.wrap_described([], ACCEPTED);
      this.session.send('disposition', { role: true, first: delivery_id, last: delivery_id, settled: true, state });
    }
    if (this.credit + this.unsettled <= CREDIT / 2) this.grantCredit();
  }
}
