// Where requests go, and how they get there.
import { unescape as percentDecoded } from 'node:querystring';
import type { ConnectionOptions as SecureSocketOptions } from 'node:tls';
import { z } from 'zod';
import { connectionShape, passwordOf } from '../../azure/connection.js';
import { hasSpilledPassword } from '../../azure/redact.js';
import { resolveTls, type TlsOptions } from '../../azure/tls.js';
import { invalidOption } from '../../support/options.js';

export interface EndpointOptions {
  readonly tls?: TlsOptions | undefined;
  /** An HTTP proxy, as `http://[user:password@]host:port`. */
  readonly proxy?: string | undefined;
  /** Lets a token or password go unencrypted to an `http:` address on another machine. */
  readonly allowPlainHttp?: boolean | undefined;
}

export const endpointShape = {
  tls: connectionShape.tls,
  proxy: connectionShape.proxy,
  allowPlainHttp: z.boolean().optional(),
};

export const urlSchema: z.ZodURL = z.url({ protocol: /^https?$/, error: 'expected an address like https://host/path' });

/** A token is often read from a file, with the line break that ends it. */
export const tokenSchema: z.ZodString = z
  .string()
  .trim()
  .regex(/^[ -~]+$/, 'expected one line of ASCII text');

export interface Target {
  /** The public function, for errors. */
  readonly owner: string;
  /** A user and password in it are sent as Basic authentication, unless a request has its own `authorization`. */
  readonly url: URL;
  /** The option that `url` comes from. */
  readonly urlSetting: string;
  /** The tokens and passwords that requests carry. */
  readonly secrets: readonly string[];
  /** Whether requests carry a token that is fetched later, and so is not in `secrets`. */
  readonly signsIn?: boolean | undefined;
}

/** Checked and complete. Of the address, only the host and port may be shown: a path can be a secret too. */
export interface Endpoint {
  /** Without its user and password. */
  readonly url: URL;
  readonly urlSetting: string;
  readonly authorization: string | undefined;
  readonly tls: SecureSocketOptions | undefined;
  readonly proxy: URL | undefined;
  readonly secrets: readonly string[];
}

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** Refuses bad combinations. Nothing connects yet. */
export function resolveEndpoint(target: Target, options: EndpointOptions): Endpoint {
  const { owner, urlSetting } = target;
  const url = new URL(target.url);
  if (hasSpilledPassword(url)) {
    const cure = 'In a password, write %2F, %3F and %23. Anywhere after the host, write %40 for an @.';
    throw invalidOption(owner, urlSetting, 'has a /, ? or # before an @.', cure);
  }
  const [user, password] = [percentDecoded(url.username), percentDecoded(url.password)];
  const authorization = user || password ? basicAuthorization(user, password) : undefined;
  url.username = url.password = '';
  const proxy = options.proxy === undefined ? undefined : new URL(options.proxy);
  const isPlain = url.protocol === 'http:';
  if (isPlain && options.tls) {
    throw invalidOption(owner, 'tls', `has no effect, since ${urlSetting} starts with http:.`, 'Use https.');
  }
  const hasSecret = Boolean(target.signsIn || target.secrets.length > 0 || authorization || url.search);
  const isLocal = [url, proxy ?? url].every(({ hostname }) => LOOPBACK.test(hostname));
  if (isPlain && hasSecret && !isLocal && !options.allowPlainHttp) {
    const problem = 'starts with http:, so a token, password or query would cross the network unencrypted.';
    throw invalidOption(owner, urlSetting, problem, 'Use https, or set allowPlainHttp: true.');
  }
  const tls = isPlain ? undefined : resolveTls(owner, options.tls);
  const secrets = [...target.secrets, password, ...url.searchParams.values(), proxy ? passwordOf(owner, proxy) : ''];
  return { url, urlSetting, authorization, tls, proxy, secrets };
}

export function basicAuthorization(user: string, password: string): string {
  return `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}`;
}
