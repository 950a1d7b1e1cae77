import type { Typed } from 'rhea';
import { asRefusal, type Refusal, tooLarge } from '../refusal.js';
import { type Output, Scratch, type Talker, TRANSFER_BYTES } from './buffers.js';
import { type Attach, errorFields, type Flow, type PerformativeName, type Transfer, types } from './internals.js';

const SETTLED = 1;
const MIXED = 2;
/** How many messages a client may have unconfirmed on one link. Generous, since the JS SDK sleeps when it has none. */
const CREDIT = 1000;
const ACCEPTED = 0x24;
const REJECTED = 0x25;

/** What a link needs of its session. */
export interface LinkSession {
  readonly connection: { readonly output: Output; readonly maxFrameBytes: number };
  /** How many more transfer frames the client will take. */
  readonly window: number;
  send(name: PerformativeName, fields: object): void;
  sendFlow(linkFields: object): void;
  takeDeliveryId(): number;
  sendTransfer(handle: number, deliveryId: number, payload: Buffer, more: boolean): void;
}

/** A link that a client attached. Whoever serves it either accepts it or closes it. */
export abstract class ClientLink {
  readonly sourceAddress: string | undefined = addressOf(this.attach.source);
  readonly targetAddress: string | undefined = addressOf(this.attach.target);
  protected state: 'attaching' | 'attached' | 'detached' = 'attaching';
  protected readonly handle: number = this.attach.handle;
  private readonly cleanUps: (() => void)[] = [];

  constructor(
    readonly session: LinkSession,
    readonly attach: Attach,
  ) {}

  abstract flow(flow: Flow): void;

  desires(capability: string): boolean {
    return [this.attach.desired_capabilities].flat().includes(capability);
  }

  onDetach(cleanUp: () => void): void {
    this.cleanUps.push(cleanUp);
  }

  /** The service refuses a link with an attach that has no source or target, and then a detach. */
  close(refusal: Refusal): void {
    if (this.state === 'attaching') this.answer({ source: undefined, target: undefined });
    if (this.release()) this.session.send('detach', { handle: this.handle, closed: true, error: errorFields(refusal) });
  }

  /** False if it was detached already. */
  release(): boolean {
    if (this.state === 'detached') return false;
    this.state = 'detached';
    for (const cleanUp of this.cleanUps.splice(0)) cleanUp();
    return true;
  }

  protected answer(fields: object): void {
    const { name, handle, role, source, target } = this.attach;
    this.state = 'attached';
    this.session.send('attach', {
      name,
      handle,
      role: !role,
      snd_settle_mode: role ? SETTLED : (this.attach.snd_settle_mode ?? MIXED),
      rcv_settle_mode: 0,
      source,
      target,
      initial_delivery_count: role ? 0 : undefined,
      properties: {},
      ...fields,
    });
  }
}

function addressOf(terminus: Typed | undefined): string | undefined {
  return terminus?.value?.[0]?.value?.toString();
}

/** What is left of `granted`, counted from `from`, now that the count is at `to`. Counts wrap at 32 bits. */
export function remaining(granted: number, from: number, to: number): number {
  return Math.max(0, granted - ((to - from) >>> 0));
}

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

/** A link on which the client sends. */
export class IncomingLink extends ClientLink {
  private intake: Intake | undefined;
  /** Of the message that is arriving. */
  private first: Transfer | undefined;
  private arrivedBytes = 0;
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
    this.first ??= transfer;
    this.arrivedBytes += payload.length;
    if (this.arrivedBytes <= intake.maxMessageBytes) this.message.append(payload);
    if (transfer.more && !transfer.aborted) return;
    this.deliveryCount = (this.deliveryCount + 1) >>> 0;
    this.credit--;
    if (!transfer.aborted) this.deliver(this.first, this.arrivedBytes, intake);
    this.first = undefined;
    this.arrivedBytes = 0;
    this.message.discard();
  }

  private deliver(first: Transfer, bytes: number, intake: Intake): void {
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

/** A link on which the client receives. Messages are pulled, one for each credit, and only when they can be written. */
export class OutgoingLink extends ClientLink implements Talker {
  credit: number = 0;
  private deliveryCount = 0;
  private deliveryId = 0;
  private isDraining = false;
  /** What is left of a message that spans frames. */
  private rest: Buffer | undefined;
  private pull: () => Buffer | undefined = () => undefined;

  accept(pull: () => Buffer | undefined): void {
    this.pull = pull;
    this.answer({});
  }

  /** Says that there may be something new to pull. */
  wake(): void {
    const canSend = this.credit > 0 || this.rest !== undefined;
    if (canSend && this.state === 'attached') this.session.connection.output.requestTurn(this);
  }

  flow({ link_credit, delivery_count, drain, echo }: Flow): void {
    if (this.state !== 'attached') return;
    this.credit = remaining(link_credit ?? 0, delivery_count ?? 0, this.deliveryCount);
    this.isDraining = drain ?? false;
    if (echo || (drain && this.credit === 0)) this.sendFlow();
    this.wake();
  }

  talk(): boolean {
    const { session } = this;
    const { output, maxFrameBytes } = session.connection;
    const maxPayload = maxFrameBytes - TRANSFER_BYTES;
    while (this.state === 'attached' && session.window > 0) {
      if (!output.hasRoom) return true;
      const bytes = this.rest ?? this.begin();
      if (bytes === undefined) {
        if (this.isDraining) this.drain();
        break;
      }
      const more = bytes.length > maxPayload;
      this.rest = more ? bytes.subarray(maxPayload) : undefined;
      session.sendTransfer(this.handle, this.deliveryId, more ? bytes.subarray(0, maxPayload) : bytes, more);
    }
    return false;
  }

  private begin(): Buffer | undefined {
    const bytes = this.credit > 0 ? this.pull() : undefined;
    if (bytes === undefined) return undefined;
    this.credit--;
    this.deliveryCount = (this.deliveryCount + 1) >>> 0;
    this.deliveryId = this.session.takeDeliveryId();
    return bytes;
  }

  private drain(): void {
    this.deliveryCount = (this.deliveryCount + this.credit) >>> 0;
    this.credit = 0;
    this.sendFlow();
    this.isDraining = false;
  }

  private sendFlow(): void {
    const { handle, deliveryCount, credit, isDraining } = this;
    this.session.sendFlow({ handle, delivery_count: deliveryCount, link_credit: credit, drain: isDraining });
  }
}
