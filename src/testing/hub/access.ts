import { covers } from './address.js';
import type { Link } from './amqp/link.js';
import type { Right } from './options.js';
import { Refusal } from './refusal.js';
import type { Grant } from './tokens.js';

const MAX_TIMER_MS = 2 ** 31 - 1;

interface Need {
  readonly path: string;
  readonly right: Right;
}

/** One connection's tokens, and the links that live only as long as those allow. */
export class Access {
  private readonly grants = new Map<string, Grant>();
  private readonly guarded = new Map<Link, Need>();
  private nextExpiry: NodeJS.Timeout | undefined;

  /** A new token for the same path replaces the old one. */
  add(grant: Grant): void {
    this.grants.set(grant.path.toLowerCase(), grant);
    this.review();
  }

  guard(link: Link, path: string, right: Right): void {
    if (!this.allows({ path, right })) throw unauthorized({ path, right });
    this.guarded.set(link, { path, right });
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
    return [...this.grants.values()].some(
      (grant) => covers(grant.path, path) && grant.rights().some((held) => held === right || held === 'manage'),
    );
  }
}

export function unauthorized({ path, right }: Need): Refusal {
  const claim = { send: 'Send', listen: 'Listen', manage: 'Manage' }[right];
  return new Refusal(
    'amqp:unauthorized-access',
    `Unauthorized access. '${claim}' claim(s) are required to perform this operation. Resource: '${path}'.`,
  );
}
