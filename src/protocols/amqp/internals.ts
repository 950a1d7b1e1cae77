import type { Connection } from 'rhea';

interface Frame {
  readonly payload?: Buffer | undefined;
}

interface Socket {
  write(bytes: Buffer): void;
}

interface Transport {
  pending: Frame[];
  write(socket: Socket): void;
}

const patched = new WeakSet<Transport>();

/**
 * rhea clears a new buffer for each frame, and copies the payload into it. After this it encodes only the frame's head,
 * and the payload follows as it is. The socket is corked, so the same bytes leave in the same system call.
 */
export function writePayloadsUncopied(connection: Connection): void {
  const transport: Transport = connection.amqp_transport;
  if (patched.has(transport)) return;
  patched.add(transport);
  const write = transport.write.bind(transport);
  transport.write = (socket) => {
    for (const { payload, ...head } of transport.pending.splice(0)) {
      transport.pending.push(head);
      write(payload ? followedBy(payload, socket) : socket);
    }
  };
}

function followedBy(payload: Buffer, socket: Socket): Socket {
  return {
    write(head) {
      // A frame starts with its size.
      head.writeUInt32BE(head.length + payload.length);
      socket.write(head);
      socket.write(payload);
    },
  };
}
