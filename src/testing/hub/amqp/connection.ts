import type { Duplex } from 'node:stream';
import { asRefusal, Refusal } from '../refusal.js';
import { Output, Scratch } from './buffers.js';
import type { Attach, Begin, Detach, Flow, FrameHandlers, Open, PerformativeName, Transfer } from './internals.js';
import { dispatchFrame, EMPTY_FRAME, encodeFrame, errorFields, MAX_FRAME_BYTES } from './internals.js';
import { type ClientLink, IncomingLink, type LinkSession, OutgoingLink, remaining } from './links.js';

const HEADER_BYTES = 8;
const AMQP_HEADER = Buffer.from('AMQP\x00\x01\x00\x00', 'latin1');
const SASL_HEADER = Buffer.from('AMQP\x03\x01\x00\x00', 'latin1');
/** All of these only open the door: rights come from tokens. */
const MECHANISMS: readonly string[] = ['MSSBCBS', 'ANONYMOUS', 'EXTERNAL'];
const IDLE_TIMEOUT_MS = 120_000;
const MAX_HEARTBEAT_MS = 30_000;
const MIN_HEARTBEAT_MS = 50;
const MIN_FRAME_BYTES = 512;
/** Link credit is what holds a sender back, so the session's own windows stay wide open. */
const WINDOWS = { incoming_window: 2 ** 31 - 1, outgoing_window: 2 ** 31 - 1 } as const;

/** The listening end of one AMQP 1.0 connection. */
export class Connection {
  readonly output: Output;
  maxFrameBytes: number = MAX_FRAME_BYTES;
  private expecting: 'header' | 'frames' | 'nothing' = 'header';
  private readonly unread = new Scratch();
  private silentMs = 0;
  private heartbeat: NodeJS.Timeout | undefined;
  private readonly sessions = new Map<number, Session>();

  /** `serve` sets up a link that the client attaches, or throws a `Refusal`. */
  constructor(
    private readonly socket: Duplex,
    readonly serve: (link: ClientLink) => void,
  ) {
    this.output = new Output(socket);
    socket.on('data', (chunk: Buffer) => this.receive(chunk));
    socket.on('end', () => this.drop());
    socket.on('error', () => this.drop());
    socket.on('close', () => this.release());
  }

  send(channel: number, name: PerformativeName, fields: object): void {
    if (this.expecting !== 'nothing') this.output.write(encodeFrame(channel, name, fields));
  }

  close(refusal?: Refusal): void {
    this.send(0, 'close', { error: errorFields(refusal) });
    this.hangUp();
  }

  /** Cuts the connection with no word to the client. */
  drop(): void {
    this.release();
    this.socket.destroy();
  }

  private hangUp(): void {
    this.release();
    this.output.flush();
    this.socket.end();
  }

  private release(): void {
    this.expecting = 'nothing';
    clearInterval(this.heartbeat);
    for (const session of this.sessions.values()) session.release();
    this.sessions.clear();
  }

  private receive(chunk: Buffer): void {
    this.silentMs = 0;
    this.unread.append(chunk);
    let { bytes } = this.unread;
    try {
      for (let used = this.readOne(bytes); used > 0; used = this.readOne(bytes)) bytes = bytes.subarray(used);
      this.unread.discard(this.unread.length - bytes.length);
    } catch (error) {
      this.close(asRefusal(error));
    }
  }

  /** The number of bytes used, which is 0 if more must arrive first. */
  private readOne(bytes: Buffer): number {
    if (this.expecting === 'nothing') return bytes.length;
    if (bytes.length < HEADER_BYTES) return 0;
    if (this.expecting === 'header') {
      this.answerHeader(bytes.subarray(0, HEADER_BYTES));
      return HEADER_BYTES;
    }
    const size = bytes.readUInt32BE(0);
    if (size < HEADER_BYTES || size > MAX_FRAME_BYTES) {
      throw new Refusal('amqp:connection:framing-error', `A frame of ${size} bytes; the limit is ${MAX_FRAME_BYTES}.`);
    }
    if (bytes.length < size) return 0;
    dispatchFrame(bytes.subarray(0, size), this.handlers);
    return size;
  }

  /** The JS SDK skips SASL when its connection string holds a ready signature. */
  private answerHeader(header: Buffer): void {
    const isSasl = header.equals(SASL_HEADER);
    this.expecting = 'frames';
    this.output.write(isSasl ? SASL_HEADER : AMQP_HEADER);
    if (isSasl) this.send(0, 'sasl_mechanisms', { sasl_server_mechanisms: MECHANISMS });
    else if (!header.equals(AMQP_HEADER)) this.hangUp();
  }

  private open({ max_frame_size, idle_time_out }: Open): void {
    this.maxFrameBytes = Math.max(MIN_FRAME_BYTES, Math.min(max_frame_size ?? MAX_FRAME_BYTES, MAX_FRAME_BYTES));
    const limits = { max_frame_size: MAX_FRAME_BYTES, channel_max: 4999, idle_time_out: IDLE_TIMEOUT_MS };
    this.send(0, 'open', { container_id: 'rxhub-local-hub', ...limits });
    const periodMs = Math.max(MIN_HEARTBEAT_MS, Math.min((idle_time_out || Infinity) / 2, MAX_HEARTBEAT_MS));
    clearInterval(this.heartbeat);
    this.heartbeat = setInterval(() => {
      this.silentMs += periodMs;
      if (this.silentMs > IDLE_TIMEOUT_MS) this.drop();
      else this.output.write(EMPTY_FRAME);
    }, periodMs).unref();
  }

  private session(channel: number): Session {
    const session = this.sessions.get(channel);
    if (session === undefined) throw new Refusal('amqp:illegal-state', `No session is on channel ${channel}.`);
    return session;
  }

  private readonly handlers: FrameHandlers = {
    on_sasl_init: ({ performative }) => {
      const isOffered = MECHANISMS.includes(performative.mechanism);
      this.send(0, 'sasl_outcome', { code: isOffered ? 0 : 1 });
      if (isOffered) this.expecting = 'header';
      else this.hangUp();
    },
    on_open: ({ performative }) => this.open(performative),
    on_begin: ({ channel, performative }) => {
      if (this.sessions.has(channel)) throw new Refusal('amqp:illegal-state', `Channel ${channel} is in use.`);
      this.sessions.set(channel, new Session(this, channel, performative));
    },
    on_attach: ({ channel, performative }) => this.session(channel).attach(performative),
    on_flow: ({ channel, performative }) => this.session(channel).flow(performative),
    on_transfer: ({ channel, performative, payload }) => this.session(channel).transfer(performative, payload),
    // All that the hub sends is already settled.
    on_disposition: () => {},
    on_detach: ({ channel, performative }) => this.session(channel).detach(performative),
    on_end: ({ channel }) => {
      this.session(channel).release();
      this.sessions.delete(channel);
      this.send(channel, 'end', {});
    },
    on_close: () => this.close(),
  };
}

/** The hub answers on the channel, and with the handles, that the client chose. */
class Session implements LinkSession {
  window: number;
  private nextIncomingId: number;
  private nextOutgoingId = 0;
  private nextDeliveryId = 0;
  private readonly links = new Map<number, ClientLink>();

  constructor(
    readonly connection: Connection,
    readonly channel: number,
    begin: Begin,
  ) {
    this.window = begin.incoming_window;
    this.nextIncomingId = begin.next_outgoing_id;
    this.send('begin', { remote_channel: channel, next_outgoing_id: 0, ...WINDOWS, handle_max: 262_143 });
  }

  send(name: PerformativeName, fields: object): void {
    this.connection.send(this.channel, name, fields);
  }

  sendFlow(linkFields: object): void {
    const ids = { next_incoming_id: this.nextIncomingId, next_outgoing_id: this.nextOutgoingId };
    this.send('flow', { ...ids, ...WINDOWS, ...linkFields });
  }

  takeDeliveryId(): number {
    const id = this.nextDeliveryId;
    this.nextDeliveryId = (id + 1) >>> 0;
    return id;
  }

  sendTransfer(handle: number, deliveryId: number, payload: Buffer, more: boolean): void {
    this.window--;
    this.nextOutgoingId = (this.nextOutgoingId + 1) >>> 0;
    this.connection.output.transfer(this.channel, handle, deliveryId, payload, more);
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
