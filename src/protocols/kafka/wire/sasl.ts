import type { Mechanism } from 'kafkajs';
import { errorOfCode } from './kafkajs.js';

const SASL_AUTHENTICATION_FAILED = 58;
const LENGTH_BYTES = 4;

/** What one connection signs in with. */
export interface Proof {
  readonly mechanism: 'PLAIN' | 'OAUTHBEARER';
  /** The connection string, or the token. */
  readonly secret: string;
  readonly expiresAt: number;
}

/**
 * kafkajs's own mechanisms make a lost connection look like a refusal, and take a refused token for an accepted one:
 * that refusal comes as a challenge, not as an error (RFC 7628, 3.2.2).
 */
export function saslOf({ mechanism, secret }: Proof): Mechanism {
  const message = mechanism === 'PLAIN' ? `\0$ConnectionString\0${secret}` : `n,,\x01auth=Bearer ${secret}\x01\x01`;
  const request = { encode: (): Buffer => withSize(Buffer.from(message)) };
  const response = {
    decode: (challenge: Buffer): Buffer => challenge,
    parse(challenge: Buffer): void {
      if (challenge.includes('"status"', LENGTH_BYTES)) throw errorOfCode(SASL_AUTHENTICATION_FAILED);
    },
  };
  return {
    mechanism,
    authenticationProvider: ({ saslAuthenticate }) => ({
      authenticate: async (): Promise<void> => void (await saslAuthenticate({ request, response })),
    }),
  };
}

function withSize(bytes: Buffer): Buffer {
  const size = Buffer.alloc(LENGTH_BYTES);
  size.writeInt32BE(bytes.length);
  return Buffer.concat([size, bytes]);
}
