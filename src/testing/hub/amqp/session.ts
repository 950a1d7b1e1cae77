import { asRefusal, Refusal } from '../refusal.js';
import type { Connection } from './connection.js';
import type { Attach, Begin, Detach, Flow, PerformativeName, Transfer } from './frames.js';
import { IncomingLink } from './incoming-link.js';
import type { Link } from './link.js';
import { OutgoingLink } from './outgoing-link.js';

/** Link credit is what holds a sender back, so the session's own windows stay wide open. */
const WINDOW = 2 ** 31 - 1;

/** What is left of `granted`, counted from `from`, now that the count is at `to`. Counts wrap at 32 bits. */
export function remaining(granted: number, from: number, to: number): number {
  return Math.max(0, granted - ((to - from) >>> 0));
}

/** The hub answers on the channel, and with the handles, that the client chose. */
export class Session {
  /** How many more transfer frames the client will take. */
  window: number;
  private nextIncomingId: number;
  private nextOutgoingId = 0;
  private nextDeliveryId = 0;
  private readonly links = new Map<number, Link>();

  constructor(
    readonly connection: Connection,
    readonly channel: number,
    begin: Begin,
  ) {
    this.window = begin.incoming_window;
    this.nextIncomingId = begin.next_outgoing_id;
    this.send('begin', {
      remote_channel: channel,
      next_outgoing_id: 0,
      incoming_window: WINDOW,
      outgoing_window: WINDOW,
      handle_max: 262_143,
    });
  }

  send(name: PerformativeName, fields: object): void {
    this.connection.send(this.channel, name, fields);
  }

  sendFlow(linkFields: object): void {
    this.send('flow', {
      next_incoming_id: this.nextIncomingId,
      incoming_window: WINDOW,
      next_outgoing_id: this.nextOutgoingId,
      outgoing_window: WINDOW,
      ...linkFields,
    });
  }

  takeDeliveryId(): number {
    const id = this.nextDeliveryId;
    this.nextDeliveryId = (id + 1) >>> 0;
    return id;
  }

  sendTransfer(handle: number, deliveryId: number, payload: Buffer, more: boolean): void {
    this.window--;
    this.nextOutgoingId = (this.nextOutgoingId + 1) >>> 0;
    this.connection.output.transfer({ channel: this.channel, handle, deliveryId, more }, payload);
  }

  attach(attach: Attach): void {
    if (this.links.has(attach.handle)) throw new Refusal('amqp:session:handle-in-use', `Handle ${attach.handle}.`);
    const link = attach.role ? new OutgoingLink(this, attach) : new IncomingLink(this, attach);
    this.links.set(attach.handle, link);
    try {
      this.connection.serve(link);
    } catch (error) {
      link.close(asRefusal(error));
    }
  }

  flow(flow: Flow): void {
    const wasShut = this.window === 0;
    this.window = remaining(flow.incoming_window, flow.next_incoming_id ?? 0, this.nextOutgoingId);
    // rhea can write a link's last flow after its detach.
    if (typeof flow.handle === 'number') this.links.get(flow.handle)?.flow(flow);
    else if (flow.echo) this.sendFlow({});
    if (wasShut) for (const link of this.links.values()) if (link instanceof OutgoingLink) link.wake();
  }

  transfer(transfer: Transfer, payload: Buffer | undefined): void {
    this.nextIncomingId = (this.nextIncomingId + 1) >>> 0;
    const link = this.links.get(transfer.handle);
    if (!(link instanceof IncomingLink)) {
      throw new Refusal('amqp:session:unattached-handle', `No sender has the handle ${transfer.handle}.`);
    }
    link.transfer(transfer, payload);
  }

  detach({ handle, closed }: Detach): void {
    if (this.links.get(handle)?.release()) this.send('detach', { handle, closed: closed ?? false });
    this.links.delete(handle);
  }

  release(): void {
    for (const link of this.links.values()) link.release();
    this.links.clear();
  }
}
