import { type Flow, TRANSFER_BYTES } from './frames.js';
import { Link } from './link.js';
import type { Talker } from './output.js';
import { remaining } from './session.js';

/** A link on which the client receives. Messages are pulled, one for each credit, and only when they can be written. */
export class OutgoingLink extends Link implements Talker {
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
