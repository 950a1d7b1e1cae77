// All that we know of the private members of rhea and rhea-promise. Both are pinned, and the tests run against them.
import rhea, { type Connection, type Receiver, type Sender, type Session } from 'rhea';
import type { Connection as PromiseConnection } from 'rhea-promise';

interface Messages {
  accepted(): { described(): unknown };
  unwrap_outcome(state: unknown): { readonly constructor: { composite_type?: string }; readonly error?: unknown };
}

interface Transport {
  /** Gives how many bytes it used. */
  read(chunk: Buffer): number;
}

interface DispositionFields {
  readonly first: number;
  readonly last?: number | null;
  readonly settled?: boolean;
  readonly state?: unknown;
}

interface LinkInternals {
  credit: number;
  delivery_count: number;
  readonly local: { readonly handle: number };
  readonly session: {
    readonly local: { readonly channel: number };
    readonly incoming: {
      next_transfer_id: number;
      readonly max_transfer_id: number;
      readonly window: number;
      update(delivery: object, settled: boolean, state: unknown): void;
    };
    readonly outgoing: {
      next_transfer_id: number;
      window: number;
      transfer_window(): number;
      process(): void;
      on_disposition(fields: DispositionFields): void;
    };
  };
}

const messages = rhea.message as unknown as Messages;
const ACCEPTED: unknown = messages.accepted().described();
/** Those that end a delivery. */
const OUTCOMES: readonly unknown[] = ['accepted', 'rejected', 'released', 'modified'];

const inside = (link: Receiver | Sender): LinkInternals => link as unknown as LinkInternals;

/** rhea-promise has no accessor for the connection that it wraps. */
export function rheaOf(wrapper: PromiseConnection): Connection {
  return Reflect.get(wrapper, '_connection');
}

/** Gives all that an open connection reads to `read`. Returns the way to hand whole frames on to rhea. */
export function interceptReads(connection: Connection, read: (chunk: Buffer) => void): (frames: Buffer) => void {
  const transport: Transport = connection.amqp_transport;
  const passOn = transport.read.bind(transport);
  transport.read = (chunk) => {
    read(chunk);
    return chunk.length;
  };
  return passOn;
}

export function sessionOn(connection: Connection, remoteChannel: number): Session | undefined {
  return connection.remote_channel_map[remoteChannel];
}

/** Past rhea's encoder. It holds nothing back, so these bytes follow all that it has written. */
export function writeRaw(connection: Connection, bytes: Buffer): void {
  connection.socket.write(bytes);
}

// rhea writes these counts into its flow frames, so they are kept for the transfers that it does not see.

export function countTransfer(link: Receiver): void {
  inside(link).session.incoming.next_transfer_id++;
}

/** rhea does that in its next turn, if the session's window is half used. */
export function reopenWindow(link: Receiver): void {
  const { max_transfer_id, next_transfer_id, window } = inside(link).session.incoming;
  if (max_transfer_id - next_transfer_id < window / 2) link.connection._register();
}

export function countDelivery(link: Receiver): void {
  const counts = inside(link);
  counts.credit = Math.max(0, counts.credit - 1);
  counts.delivery_count = (counts.delivery_count + 1) >>> 0;
}

export function acceptDelivery(link: Receiver, id: unknown): void {
  inside(link).session.incoming.update({ id, link }, true, ACCEPTED);
}

/** The hub's last word on the deliveries from `first` through `last`. */
export interface Disposition {
  readonly first: number;
  readonly last: number;
  readonly outcome: string;
  readonly error: unknown;
}

export interface SendingLink {
  readonly channel: number;
  readonly handle: number;
  readonly maxFrameBytes: number;
  /** Whether the link has credit, and its session has room for a frame. */
  mayTransfer(): boolean;
  countTransfer(hasMore: boolean): void;
}

/** For a link that is alone in its session. `onTurn` is called whenever it may have gained credit or room. */
export function takeOverSends(
  sender: Sender,
  onTurn: () => void,
  hear: (disposition: Disposition) => void,
): SendingLink {
  const link = inside(sender);
  const { outgoing, local } = link.session;
  outgoing.process = onTurn;
  outgoing.on_disposition = ({ first, last, settled, state }) => {
    const told = state ? messages.unwrap_outcome(state) : undefined;
    const name = told?.constructor.composite_type;
    const isFinal = OUTCOMES.includes(name);
    if (isFinal || settled)
      hear({ first, last: last ?? first, outcome: isFinal ? String(name) : 'settled', error: told?.error });
  };
  return {
    channel: local.channel,
    handle: link.local.handle,
    maxFrameBytes: sender.connection.max_frame_size || Number.POSITIVE_INFINITY,
    mayTransfer: () => link.credit > 0 && outgoing.transfer_window() > 0,
    countTransfer(hasMore) {
      outgoing.next_transfer_id++;
      outgoing.window--;
      if (hasMore) return;
      link.credit--;
      link.delivery_count++;
    },
  };
}
