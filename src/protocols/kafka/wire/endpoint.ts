import type { Connection } from '../../../azure/connection.js';
import { kafkaScope } from '../../../azure/sign-in.js';
import type { Proof } from './sasl.js';

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** Who is calling the Kafka endpoint, and for what. */
export interface KafkaEndpoint {
  readonly connection: Connection;
  readonly action: 'receive' | 'send';
  /** What the broker's logs and the group's member list call us. */
  readonly clientId: string;
  readonly consumerGroup?: string | undefined;
}

export function seedsOf({ brokers }: Connection): Address[] {
  return brokers.map((broker) => {
    const colon = broker.lastIndexOf(':');
    return { host: broker.slice(0, colon), port: Number(broker.slice(colon + 1)) };
  });
}

export async function proofOf({ signIn, host }: Connection): Promise<Proof> {
  if (signIn.kind === 'identity') {
    const { token, expiresOnTimestamp } = await signIn.credential.getToken(kafkaScope(host));
    return { mechanism: 'OAUTHBEARER', secret: token, expiresAt: expiresOnTimestamp };
  }
  const secret = signIn.kind === 'key' ? signIn.connectionString : signIn.token;
  return { mechanism: 'PLAIN', secret, expiresAt: Number.POSITIVE_INFINITY };
}
