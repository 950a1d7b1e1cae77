import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { type ConnectionOptions, createSecureContext, type SecureVersion } from 'node:tls';
import { z } from 'zod';
import { RxhubError } from '../support/errors.js';
import { Failure } from './diagnosis/failure.js';

/** The connection is encrypted with or without these. `cert`, `key` and `ca` each take a file's path or PEM text. */
export interface TlsOptions {
  /** A client certificate, with `key`. Event Hubs asks for none; a gateway in front of it may. */
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly passphrase?: string | undefined;
  /** The authorities to trust, in place of the host's. */
  readonly ca?: string | undefined;
  /** The name to ask for and to expect in the certificate. Default: the host dialled. */
  readonly serverName?: string | undefined;
  /** Default `'TLSv1.2'`. */
  readonly minVersion?: SecureVersion | undefined;
  readonly maxVersion?: SecureVersion | undefined;
  /** Accepts any certificate. Warns over AMQP, and is refused over Kafka. */
  readonly insecureSkipVerify?: boolean | undefined;
}

const VERSIONS = ['TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3'] as const;
const text = z.string().min(1, 'is empty').optional();

export const tlsSchema: z.ZodType<TlsOptions, TlsOptions> = z.strictObject({
  cert: text,
  key: text,
  passphrase: text,
  ca: text,
  serverName: text,
  minVersion: z.enum(VERSIONS).optional(),
  maxVersion: z.enum(VERSIONS).optional(),
  insecureSkipVerify: z.boolean().optional(),
});

/** Reads the files and tries the material, so that a bad pair fails at the start. The result goes to `tls.connect`. */
export function resolveTls(owner: string, options: TlsOptions = {}): ConnectionOptions {
  const { passphrase, serverName, minVersion = 'TLSv1.2', maxVersion, insecureSkipVerify } = options;
  if ((options.cert === undefined) !== (options.key === undefined)) {
    const missing = options.cert === undefined ? 'tls.cert' : 'tls.key';
    throw invalidTls(owner, missing, 'is missing.', 'Give both tls.cert and tls.key, or neither.');
  }
  if (maxVersion !== undefined && VERSIONS.indexOf(maxVersion) < VERSIONS.indexOf(minVersion)) {
    const cure = 'Raise it, or lower tls.minVersion.';
    throw invalidTls(owner, 'tls.maxVersion', `is below the least version, ${minVersion}.`, cure);
  }
  const material = {
    ca: options.ca && readCertificates(owner, 'tls.ca', options.ca),
    cert: options.cert && readCertificates(owner, 'tls.cert', options.cert),
    key: options.key && readPem(owner, 'tls.key', options.key),
    passphrase,
  };
  if (material.key !== undefined) checkKey(owner, material);
  const all = { ...material, servername: serverName, minVersion, maxVersion, rejectUnauthorized: !insecureSkipVerify };
  // Libraries spread these over their own defaults, which an explicit undefined would wipe out.
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined));
}

/** `peer` is what is at the other end. */
export function tlsWarnings(options: TlsOptions | undefined, peer: string): string[] {
  const risk = `whoever sits between here and ${peer} can read the events and use the token`;
  return options?.insecureSkipVerify ? [`tls.insecureSkipVerify is on: ${risk}. Set tls.ca instead.`] : [];
}

/** Node ignores a `ca` that it cannot parse, and then blames the server. */
export function readCertificates(owner: string, setting: string, source: string): string {
  const pem = readPem(owner, setting, source);
  try {
    return new X509Certificate(pem) && pem;
  } catch {
    throw invalidTls(owner, setting, 'holds no certificate.', 'Give PEM text with a BEGIN CERTIFICATE line.');
  }
}

/** `source` is a file's path, or PEM text. */
export function readPem(owner: string, setting: string, source: string): string {
  // An environment variable often holds its line ends as a backslash and an n.
  if (source.includes('-----BEGIN')) return source.replaceAll('\\n', '\n');
  try {
    return readFileSync(source, 'utf8');
  } catch (error) {
    // The value is not quoted: it may be a key that lost its first line.
    const problem = `is not PEM text, and cannot be read as a file (${new Failure(error).code}).`;
    throw invalidTls(owner, setting, problem, 'Check the path, which is relative to the working directory.');
  }
}

function checkKey(owner: string, material: ConnectionOptions): void {
  try {
    createSecureContext(material);
  } catch (error) {
    const { code } = new Failure(error);
    if (code.endsWith('KEY_VALUES_MISMATCH')) {
      throw invalidTls(owner, 'tls.key', 'does not belong to tls.cert.', 'Give the key that it was issued for.');
    }
    if (String(material.key).includes('ENCRYPTED')) {
      throw invalidTls(owner, 'tls.passphrase', 'does not open tls.key.', "Give the key's passphrase.");
    }
    throw invalidTls(owner, 'tls.key', `holds no usable private key (${code}).`, 'Give the key in PEM form.');
  }
}

function invalidTls(owner: string, setting: string, problem: string, cure: string): RxhubError {
  return new RxhubError('invalid-tls', `${owner}: ${setting} ${problem}`, { setting, cure });
}
