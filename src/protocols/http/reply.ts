// What a server answered, and what its status means for any service.
import type { IncomingHttpHeaders } from 'node:http';
import type { Finding } from '../../azure/diagnosis/failure.js';
import { retryAfterOf } from '../../support/retry.js';

/** Never quote its body or its headers: a server may echo a token or a record. */
export class Reply {
  constructor(
    readonly status: number,
    readonly headers: IncomingHttpHeaders,
    /** Empty if it was too long to keep. */
    readonly body: Buffer,
  ) {}

  get isOk(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  /** The members of the JSON object in the body. There are none if it holds anything else. */
  json(): Readonly<Record<string, unknown>> {
    try {
      return Object(JSON.parse(this.body.toString()));
    } catch {
      return {};
    }
  }

  get retryAfterMs(): number | undefined {
    return retryAfterOf(this.headers['retry-after'], this.headers.date);
  }
}

/** What to check when a service refuses the sign-in. */
export interface Access {
  readonly setting: string;
  readonly cure: string;
}

export const BUSY: Finding = {
  code: 'destination-busy',
  kind: 'throttled',
  problem: 'is busy',
  cure: 'If this lasts, give it more capacity, or send it less.',
};

/** For a reply that confirms nothing. Each `problem` follows the server's name. */
export function findingOf({ status, isOk, retryAfterMs }: Reply, setting: string, access: Access): Finding {
  if (status === 401 || status === 403) {
    return { code: 'destination-unauthorized', kind: 'access', problem: 'refused the sign-in', ...access };
  }
  if (status === 429) return BUSY;
  if (status === 503) return retryAfterMs ? BUSY : { ...BUSY, kind: 'weather' };
  if (status === 408 || status === 425 || (status >= 500 && status !== 501 && status !== 505)) {
    return { code: 'destination-failed', kind: 'weather', problem: 'failed', cure: 'If this lasts, look in its log.' };
  }
  if (status === 415) {
    const cure = "If it cannot read gzip, set compression: 'none'. Otherwise check which content type it takes.";
    return misconfigured('does not take the form of the request', 'compression', cure);
  }
  if (isOk) {
    const cure = `Check ${setting}, and that no sign-in page or gateway answers in its place.`;
    return misconfigured('did not answer as the service does, so nothing counts as stored', setting, cure);
  }
  if (status >= 300 && status < 400) {
    return misconfigured(
      'redirects the request, which is never followed',
      setting,
      `Give the final address as ${setting}.`,
    );
  }
  return misconfigured('refused the request', setting, `Check ${setting}, with its port and path.`);
}

/** It counts as `access`, since the mistake may be the server's, and be mended there while the run waits. */
export function misconfigured(problem: string, setting: string, cure: string): Finding {
  return { code: 'destination-misconfigured', kind: 'access', problem, setting, cure };
}
