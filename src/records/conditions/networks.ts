// What `cidr` asks: whether an address, as a log writes it, lies in a network.
import { BlockList, type IPVersion, isIP } from 'node:net';

interface Network {
  readonly address: string;
  readonly prefix: number;
  readonly family: IPVersion;
}

const BITS: Readonly<Record<IPVersion, number>> = { ipv4: 32, ipv6: 128 };
const CIDR = /^([^/%]+)(?:\/(\d{1,3}))?$/;
/** `[::1]`, `[::1]:443`, `10.0.0.1:443` and `::ffff:10.0.0.1:443`. */
const WITH_PORT = /^\[(.+)\](?::\d+)?$|^(.+\.\d+):\d+$/;
/** Longer than any address with its zone and its port. */
const MAX_ADDRESS_LENGTH = 100;

/** An address alone is a network of one. Undefined if it is neither. */
export function parseNetwork(text: string): Network | undefined {
  const [, address = '', bits] = CIDR.exec(text) ?? [];
  const family = familyOf(address);
  if (!family) return undefined;
  const prefix = Number(bits ?? BITS[family]);
  return prefix <= BITS[family] ? { address, prefix, family } : undefined;
}

/** `::ffff:10.0.0.1` is the IPv4 address that it maps. What is no address lies in no network. */
export function inNetworks(cidrs: readonly string[]): (text: string) => boolean {
  const networks = new BlockList();
  for (const { address, prefix, family } of cidrs.flatMap((cidr) => parseNetwork(cidr) ?? [])) {
    networks.addSubnet(address, prefix, family);
  }
  return (text) => {
    if (text.length > MAX_ADDRESS_LENGTH) return false;
    const [, bracketed, dotted] = WITH_PORT.exec(text) ?? [];
    const address = bracketed ?? dotted ?? text;
    const family = familyOf(address);
    return family !== undefined && networks.check(address, family);
  };
}

function familyOf(address: string): IPVersion | undefined {
  const version = isIP(address);
  if (version === 0) return undefined;
  return version === 4 ? 'ipv4' : 'ipv6';
}
