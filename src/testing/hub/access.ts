import { createHmac } from 'node:crypto';
import { z } from 'zod';
import { MAX_TIMER_MS } from '../../support/options.js';
import type { ClientLink } from './amqp/links.js';
import type { Namespace } from './namespace.js';
import type { Right } from './options.js';
import { Refusal } from './refusal.js';

const SAS_PREFIX = 'SharedAccessSignature ';
const AUDIENCE = /^https:\/\/eventhubs\.azure\.net\/*$/i;
export const ROLE_RIGHTS: ReadonlyMap<string, Right> = new Map([
  ['Azure Event Hubs Data Owner', 'manage'],
  ['Azure Event Hubs Data Sender', 'send'],
  ['Azure Event Hubs Data Receiver', 'listen'],
]);

const jwtClaims = z.object({ aud: z.string(), exp: z.number(), roles: z.array(z.string()).default([]) });

interface Need {
  readonly path: string;
  readonly right: Right;
}

/** One connection's tokens, and the links that live only as long as those allow. */
export class Access {
  private readonly grants = new Map<string, Grant>();
  private readonly guarded = new Map<ClientLink, Need>();
  private nextExpiry: NodeJS.Timeout | undefined;

  /** A new token for the same path replaces the old one. */
  add(grant: Grant): void {
    this.grants.set(grant.path.toLowerCase(), grant);
    this.review();
  }

  guard(link: ClientLink, path: string, right: Right): void {
    const need = { path, right };
    if (!this.allows(need)) throw unauthorized(need);
    this.guarded.set(link, need);
    link.onDetach(() => this.guarded.delete(link));
  }

  /** Detaches the links that have lost their right. */
  review(): void {
    const now = Date.now();
    for (const [path, grant] of this.grants) if (grant.expiresAtMs <= now) this.grants.delete(path);
    for (const [link, need] of this.guarded) if (!this.allows(need)) link.close(unauthorized(need));
    const waits = [...this.grants.values()].map(({ expiresAtMs }) => expiresAtMs - now);
    clearTimeout(this.nextExpiry);
    this.nextExpiry = setTimeout(() => this.review(), Math.min(MAX_TIMER_MS, ...waits)).unref();
  }

  close(): void {
    clearTimeout(this.nextExpiry);
  }

  private allows({ path, right }: Need): boolean {
    const held = scopesOf(path).flatMap((scope) => this.grants.get(scope)?.rights() ?? []);
    return held.includes(right) || held.includes('manage');
  }
}

export function unauthorized({ path, right }: Need): Refusal {
  const claim = { send: 'Send', listen: 'Listen', manage: 'Manage' }[right];
  const problem = `Unauthorized access. '${claim}' claim(s) are required to perform this operation.`;
  return new Refusal('amqp:unauthorized-access', `${problem} Resource: '${path}'.`);
}

/** What a token allows. */
export interface Grant {
  readonly path: string;
  readonly expiresAtMs: number;
  /** Asked each time, since a key or a role can be withdrawn while its token lives. */
  rights(): readonly Right[];
}

export function verifyToken(token: string, path: string, namespace: Namespace): Grant {
  const grant = token.startsWith(SAS_PREFIX) ? verifySas(token, path, namespace) : verifyJwt(token, path, namespace);
  if (!(grant.expiresAtMs > Date.now())) throw authFailed('ExpiredToken: The token is expired.');
  return grant;
}

function verifySas(token: string, path: string, { settings, faults }: Namespace): Grant {
  // The signature is over the fields as they were sent, and SDKs differ in how they encode them.
  const sent = (name: string): string => new RegExp(`[ &]${name}=([^&]*)`).exec(token)?.[1] ?? '';
  const keyName = decodeURIComponent(sent('skn'));
  const key = Object.hasOwn(settings.keys, keyName) && !faults.isWithdrawn(keyName) && settings.keys[keyName];
  const signed = `${sent('sr')}\n${sent('se')}`;
  if (!key || createHmac('sha256', key.key).update(signed).digest('base64') !== decodeURIComponent(sent('sig'))) {
    throw authFailed('InvalidSignature: The token has an invalid signature.');
  }
  const resource = decodeURIComponent(sent('sr'));
  if (!scopesOf(path).includes(pathOf(resource.includes('://') ? resource : `sb://${resource}`).toLowerCase())) {
    throw authFailed(`InvalidAudience: The token is not for '${path}'.`);
  }
  const rights = (): readonly Right[] => (faults.isWithdrawn(keyName) ? [] : key.rights);
  return { path, expiresAtMs: Number(sent('se')) * 1000, rights };
}

/** The hub knows no issuer, so it takes a bearer token's claims at their word. */
function verifyJwt(token: string, path: string, { faults }: Namespace): Grant {
  const { aud, exp, roles } = claimsOf(token);
  if (!AUDIENCE.test(aud)) throw authFailed('InvalidAudience: The token is not for https://eventhubs.azure.net.');
  const rights = (): Right[] =>
    roles.flatMap((role) => (faults.isWithdrawn(role) ? [] : (ROLE_RIGHTS.get(role) ?? [])));
  return { path, expiresAtMs: exp * 1000, rights };
}

function claimsOf(token: string): z.output<typeof jwtClaims> {
  try {
    return jwtClaims.parse(JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString()));
  } catch {
    throw authFailed('MalformedToken: The token is neither a shared access signature nor a JWT with aud and exp.');
  }
}

function authFailed(description: string): Refusal {
  return new Refusal('com.microsoft:auth-failed', description);
}

/** The entity's path in an address or an audience, which each SDK spells with another scheme and host, or none. */
export function pathOf(address: string): string {
  return address.replace(/^[a-z]+:\/\/[^/]*/i, '').replace(/^\/+|\/+$/g, '');
}

export function hubNameIn(path: string): string {
  return path.split('/', 1)[0] ?? '';
}

/** The paths whose token is good for this one, in lower case. The empty one is the namespace. */
function scopesOf(path: string): string[] {
  const parts = path.toLowerCase().split('/');
  return ['', ...parts.map((_, index) => parts.slice(0, index + 1).join('/'))];
}
