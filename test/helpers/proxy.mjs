import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';

/** A TCP proxy on loopback that can cut, silence or refuse its clients. `targetPort` is asked for each connection. */
export async function startProxy(targetPort) {
  const sockets = new Set();
  let bytesToClients = 0;
  let outages = 0;
  const server = createServer({ noDelay: true }, (client) => {
    if (outages > 0) return void client.destroy();
    const upstream = connect({ port: targetPort(), host: '127.0.0.1', noDelay: true });
    for (const socket of [client, upstream]) sockets.add(socket.on('close', () => sockets.delete(socket)));
    pipeline(client, upstream, client, () => {});
    upstream.on('data', ({ length }) => {
      bytesToClients += length;
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const destroy = (some) => {
    for (const socket of some) socket.destroy();
  };

  return {
    port: server.address().port,
    /** How many connections clients hold. */
    connections: () => Math.ceil(sockets.size / 2),
    bytesToClients: () => bytesToClients,
    dropConnections: () => destroy(sockets),
    /** Those that are open carry nothing more, and stay open. Returns the function that cuts them. */
    silenceConnections() {
      const silenced = [...sockets];
      for (const socket of silenced) socket.unpipe().resume();
      return () => destroy(silenced);
    },
    /** Cuts every connection, and each new one until the function that it returns is called. */
    refuseConnections() {
      outages++;
      destroy(sockets);
      return () => void outages--;
    },
    close() {
      destroy(sockets);
      server.close();
    },
  };
}
