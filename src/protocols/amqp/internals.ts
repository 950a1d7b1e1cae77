// All that we know of the private members of rhea and rhea-promise. Both are pinned, and the tests run against them.
import rhea, { type Connection, type Receiver, type Session } from 'rhea';
import type { Connection as PromiseConnection } from 'rhea-promise';

const ACCEPTED: unknown = (rhea.message as unknown as { accepted(): { described(): unknown } }).accepted().described();

interface Socket {
  write(bytes: Buffer): void;
}

interface Transport {
  pending: { readonly payload?: Buffer | undefined }[];
  /** Gives how many bytes it used. */
  read(chunk: Buffer): number;
  write(socket: Socket): void;
}

interface LinkInternals {
  credit: number;
  delivery_count: number;
  readonly session: {
    readonly incoming: { next_transfer_id: number; update(delivery: object, settled: boolean, state: unknown): void };
  };
}

const inside = (link: Receiver): LinkInternals => link as unknown as LinkInternals;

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

export function requestTurn(connection: Connection): void {
  connection._register();
}

// rhea writes these counts into its flow frames, so they are kept for the transfers that it does not see.

export function countTransfer(link: Receiver): void {
  inside(link).session.incoming.next_transfer_id++;
}

export function countDelivery(link: Receiver): void {
  const counts = inside(link);
  counts.credit = Math.max(0, counts.credit - 1);
  counts.delivery_count = (counts.delivery_count + 1) >>> 0;
}

export function acceptDelivery(link: Receiver, id: unknown): void {
  inside(link).session.incoming.update({ id, link }, true, ACCEPTED);
}

/**
 * rhea clears a new buffer for each frame, and copies the payload into it. After this it encodes only the frame's head,
 * and the payload follows as it is. The socket is corked, so the same bytes leave in the same system call.
 */
export function writePayloadsUncopied(connection: Connection): void {
  const transport: Transport = connection.amqp_transport;
  const write = transport.write.bind(transport);
  transport.write = (socket) => {
    for (const { payload, ...head } of transport.pending.splice(0)) {
      transport.pending.push(head);
      const writeWithPayload = (bytes: Buffer): void => {
        // A frame starts with its size.
        if (payload) bytes.writeUInt32BE(bytes.length + payload.length);
        socket.write(bytes);
        if (payload) socket.write(payload);
      };
      write({ write: writeWithPayload });
    }
  };
}
