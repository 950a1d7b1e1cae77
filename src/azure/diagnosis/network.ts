import type { Failure, Finding } from './failure.js';

export interface Peer {
  readonly host: string;
  readonly port: number | string;
  /** The option that names the host. */
  readonly setting: string;
  /** What a cure calls that option, where its bare name could be another's. */
  readonly fullName?: string | undefined;
  /** How to make this process trust the peer's certificate authority, as the option or variable to set. */
  readonly caSetting: string;
  /** Another way through a firewall, as a sentence. */
  readonly detour?: string | undefined;
}

const UNREACHABLE = /^E(CONNREFUSED|TIMEDOUT|HOSTUNREACH|HOSTDOWN|NETUNREACH|NETDOWN|ADDRNOTAVAIL|AFNOSUPPORT|NONET)$/;
const UNTRUSTED = /SELF_SIGNED|^UNABLE_TO_(GET|VERIFY)|^CERT_|^INVALID_(CA|PURPOSE)$/;

/** Failures below any protocol: names, routes and TLS. */
export function networkFinding(failure: Failure, peer: Peer): Finding | undefined {
  const { code, message } = failure;
  const { host, setting, fullName = setting, caSetting } = peer;
  const address = `${host}:${peer.port}`;
  if (code === 'ENOTFOUND' || code === 'EAI_AGAIN') {
    const kind = code === 'ENOTFOUND' ? 'access' : 'weather';
    const cure = `Check its spelling in ${fullName}. A private endpoint's name resolves only inside its network.`;
    return { code: 'host-not-found', kind, problem: `The name ${host} does not resolve`, setting, cure };
  }
  if (UNREACHABLE.test(code)) {
    const cure = `Check ${fullName}, and allow outbound TCP to that port. ${peer.detour ?? ''}`.trim();
    return { code: 'unreachable', kind: 'weather', problem: `Nothing answers at ${address}`, setting, cure };
  }
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    return {
      code: 'certificate-name-mismatch',
      kind: 'access',
      problem: `The certificate at ${address} is for another name`,
      setting: caSetting === 'tls.ca' ? 'tls.serverName' : setting,
      cure: `Dial a name that it lists${caSetting === 'tls.ca' ? ', or give one as tls.serverName' : ''}.`,
    };
  }
  if (code.startsWith('ERR_SSL_') || code === 'EPROTO') return handshakeFinding(`${code} ${message}`, address, setting);
  if (/^E(CONNRESET|CONNABORTED|PIPE|NETRESET)$/.test(code)) return connectionLost(address);
  return untrusted(failure, address, caSetting);
}

export function untrusted({ code }: Failure, peer: string, caSetting: string): Finding | undefined {
  if (!UNTRUSTED.test(code)) return undefined;
  const problem = `The certificate of ${peer} is not trusted`;
  const cure = /EXPIRED|NOT_YET/.test(code)
    ? "Check this machine's clock, and the certificate's dates."
    : `If a firewall inspects TLS, or the authority is your own, give its root certificate as ${caSetting}.`;
  return { code: 'certificate-untrusted', kind: 'access', problem, setting: caSetting, cure };
}

export function connectionLost(address: string): Finding {
  const cure =
    'Now and then this is normal, and may repeat some events. If it is frequent, look for an idle timeout in a firewall or proxy.';
  return { code: 'connection-lost', kind: 'weather', problem: `The connection to ${address} was lost`, cure };
}

function handshakeFinding(text: string, address: string, addressSetting: string): Finding {
  const finding = { code: 'tls-handshake-failed', kind: 'access', problem: `TLS with ${address} failed` } as const;
  if (/wrong.version.number|packet.length/i.test(text)) {
    const cure = 'That port does not speak TLS. Check it; for an emulator, add UseDevelopmentEmulator=true.';
    return { ...finding, setting: addressSetting, cure };
  }
  if (/protocol/i.test(text)) {
    const cure = 'Widen tls.minVersion and tls.maxVersion to a version that the server speaks.';
    return { ...finding, setting: 'tls.minVersion', cure };
  }
  const cure = 'If the server wants a client certificate, give one that it trusts as tls.cert and tls.key.';
  return { ...finding, setting: 'tls.cert', cure };
}
