// Turns whatever a library throws into an RxhubError with a stable code, the setting or role at fault, and the cure.
// docs/troubleshooting.md lists the codes.
import { RxhubError } from '../support/errors.js';
import type { Connection } from './connection.js';
import { type Finding, report } from './diagnosis/finding.js';
import { type HubContext, hubFinding } from './diagnosis/hub.js';
import { networkFinding, type Peer } from './diagnosis/network.js';
import { type StorageContext, storageFinding } from './diagnosis/storage.js';
import { Failure, unwrap } from './failure.js';

export type { HubContext, StorageContext };

/** An error that is already diagnosed passes through, here and in `diagnoseStorage`. */
export function diagnose(error: unknown, context: HubContext): RxhubError {
  const inner = unwrap(error);
  if (inner instanceof RxhubError) return inner;
  const { connection } = context;
  const failure = new Failure(inner, connection.secrets);
  const finding =
    networkFinding(failure, peerOf(connection, failure)) ??
    upgradeFinding(failure, connection) ??
    hubFinding(failure, context);
  return report(finding, failure);
}

export function diagnoseStorage(error: unknown, context: StorageContext): RxhubError {
  const inner = unwrap(error);
  if (inner instanceof RxhubError) return inner;
  const failure = new Failure(inner, context.secrets);
  return report(storageFinding(failure, context), failure);
}

function peerOf({ address, proxy, protocol, webSockets }: Connection, { code }: Failure): Peer {
  // Through a proxy, only TLS is between us and the hub. Names and routes are the proxy's.
  if (proxy !== undefined && /^E(?!RR_|PROTO)/.test(code)) {
    const { hostname, port, protocol: scheme } = new URL(proxy);
    return { host: hostname, port: port || (scheme === 'http:' ? 80 : 443), setting: 'proxy', caSetting: 'tls.ca' };
  }
  const detour = protocol === 'amqp' && !webSockets ? 'Where only HTTPS may leave, set webSockets: true.' : undefined;
  return { ...address, caSetting: 'tls.ca', detour };
}

function upgradeFinding({ message }: Failure, { proxy, address }: Connection): Finding | undefined {
  const status = Number(/^Unexpected server response: (\d+)/.exec(message)?.[1]);
  if (Number.isNaN(status)) return undefined;
  const kind = status >= 500 ? 'weather' : 'access';
  const problem = `No WebSocket to ${address.host}:${address.port} was allowed`;
  if (proxy === undefined) {
    const cure = `Check ${address.setting}, and that any gateway on the way passes WebSockets.`;
    return { code: 'websocket-refused', kind, problem, setting: address.setting, cure };
  }
  const cure =
    status === 407
      ? "Give the proxy's user and password, as in http://user:password@host:port."
      : 'Have the proxy allow CONNECT to that address.';
  return { code: 'proxy-refused', kind, problem, setting: 'proxy', cure };
}
