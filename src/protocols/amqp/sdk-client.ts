// Microsoft's clients and our own receive link, all connected the same way. The SDK is loaded on first use.
import type { EventEmitter } from 'node:events';
import type { ConnectionContextBase, TokenType } from '@azure/core-amqp';
import type { TokenCredential } from '@azure/core-auth';
import type {
  CheckpointStore,
  EventHubClientOptions,
  EventHubConsumerClient,
  EventHubProducerClient,
} from '@azure/event-hubs';
import type { Connection as RheaConnection } from 'rhea';
import type { Connection } from '../../azure/connection.js';
import { type Credential, renewalDelayMs, type SharedAccess } from '../../azure/sign-in.js';
import { createDialer, type Dialer } from './dialer.js';
import { boundManagementRenewal } from './sdk/internals.js';

const DEFAULT_TIMEOUT_MS = 60_000;
const GOODBYE_TIMEOUT_MS = 1_000;
/** The SDK renews a token this long before the expiry that it is told. */
const SDK_RENEWAL_MARGIN_MS = 120_000;
/** Our own signatures last an hour. */
const SIGNATURE_RENEWAL_MS = 15 * 60_000;

export interface ClientOptions {
  /** For each operation. Default 60,000. */
  readonly timeoutMs?: number | undefined;
  /** The socket failed or ended. The SDK would let calls in flight wait out their timeout. Not yet diagnosed. */
  readonly onLost?: ((error: Error) => void) | undefined;
}

export interface Connected<Client> {
  readonly client: Client;
  /** Says goodbye if the peer answers within a second, then destroys. Never rejects. */
  close(): Promise<void>;
  /** Cuts the socket at once, dropping what it has not yet written. The client's calls may then never settle. */
  destroy(): void;
}

export type AmqpContext = Connected<ConnectionContextBase> & Pick<Dialer, 'lendReads'>;

export interface CbsToken {
  readonly token: string;
  readonly type: TokenType;
  /** When to fetch and present the next one. */
  readonly renewAfterMs: number;
}

export async function createProducerClient(
  connection: Connection,
  options: ClientOptions = {},
): Promise<Connected<EventHubProducerClient>> {
  const { EventHubProducerClient } = await import('@azure/event-hubs');
  const { signIn, endpoint, eventHub } = connection;
  return connect(connection, options, (sdkOptions, destroyed) =>
    signIn.kind === 'identity'
      ? new EventHubProducerClient(endpoint, eventHub, renewedInTime(signIn.credential, destroyed), sdkOptions)
      : new EventHubProducerClient(connectionStringOf(connection, signIn), sdkOptions),
  );
}

/** Only with a `checkpointStore` does the SDK attach with epoch 0. */
export async function createConsumerClient(
  connection: Connection,
  group: string,
  options: ClientOptions & { readonly checkpointStore?: CheckpointStore | undefined } = {},
): Promise<Connected<EventHubConsumerClient>> {
  const { EventHubConsumerClient: Client } = await import('@azure/event-hubs');
  const { signIn, endpoint, eventHub } = connection;
  const { checkpointStore: store } = options;
  return connect(connection, options, (sdkOptions, destroyed) => {
    if (signIn.kind !== 'identity') {
      const text = connectionStringOf(connection, signIn);
      return store ? new Client(group, text, store, sdkOptions) : new Client(group, text, sdkOptions);
    }
    const where = [group, endpoint, eventHub, renewedInTime(signIn.credential, destroyed)] as const;
    return store ? new Client(...where, store, sdkOptions) : new Client(...where, sdkOptions);
  });
}

/**
 * The SDK's own base for links of ours: `client.connection`, not yet open, and `client.cbsSession`. It does not
 * reconnect, so make another after a loss. An audience is `client.config.endpoint` followed by the link's address.
 */
export async function createAmqpContext(
  connection: Connection,
  { timeoutMs = DEFAULT_TIMEOUT_MS, onLost }: ClientOptions = {},
): Promise<AmqpContext> {
  const { ConnectionConfig, ConnectionContextBase } = await import('@azure/core-amqp');
  const { signIn } = connection;
  const dialer = await createDialer(connection, onLost);
  const config = ConnectionConfig.create(connectionStringOf(connection, signIn.kind === 'identity' ? NO_KEY : signIn));
  const context = ConnectionContextBase.create({
    config: { ...config, webSocket: dialer.webSocket },
    connectionProperties: { product: 'rxhub', userAgent: 'rxhub', version: '1' },
    operationTimeoutInMs: timeoutMs,
  });
  // Unheard, rhea prints the first two and throws the third. The socket ends after each, and `onLost` tells of that.
  const events: EventEmitter = context.connection;
  for (const name of ['disconnected', 'protocol_error', 'error']) events.on(name, () => {});
  return { ...connected(context, dialer, () => context.connection.close()), lendReads: dialer.lendReads };
}

/** rhea-promise has no accessor for the connection that it wraps. */
export function rheaOf(wrapper: ConnectionContextBase['connection']): RheaConnection {
  return Reflect.get(wrapper, '_connection');
}

/** What `$cbs` and `$management` want to see for `audience`. */
export async function cbsToken({ signIn }: Connection, audience: string): Promise<CbsToken> {
  const { Constants, createSasTokenProvider, TokenType } = await import('@azure/core-amqp');
  if (signIn.kind === 'identity') {
    const access = await signIn.credential.getToken(Constants.aadEventHubsScope);
    return { token: access.token, type: TokenType.CbsTokenTypeJwt, renewAfterMs: renewalDelayMs(access) };
  }
  const { token } = signIn.kind === 'sas' ? signIn : await createSasTokenProvider(signIn).getToken(audience);
  return { token, type: TokenType.CbsTokenTypeSas, renewAfterMs: SIGNATURE_RENEWAL_MS };
}

/** The placeholder that the SDK itself uses beside a credential. Its name makes rhea go through SASL. */
const NO_KEY = { kind: 'key', name: 'defaultKeyName', key: 'defaultKeyValue' } as const;

function connectionStringOf({ endpoint, eventHub }: Connection, access: SharedAccess | typeof NO_KEY): string {
  const secret =
    access.kind === 'sas'
      ? `SharedAccessSignature=${access.token}`
      : `SharedAccessKeyName=${access.name};SharedAccessKey=${access.key}`;
  return `Endpoint=sb://${endpoint}/;${secret};EntityPath=${eventHub}`;
}

/**
 * The SDK fixes its renewal period from the first token, spins if that has under two minutes left, and waits a whole
 * period after a failure. So it is told the expiry that makes it renew when we would.
 *
 * A client closed in mid-renewal also goes on renewing for ever, which keeps the process alive. Its loop survives any
 * answer, so it gets none.
 */
function renewedInTime(credential: Credential, destroyed: AbortSignal): TokenCredential {
  const silenceIfDestroyed = (): Promise<never> | undefined => (destroyed.aborted ? new Promise(() => {}) : undefined);
  return {
    async getToken(scopes, options) {
      await silenceIfDestroyed();
      const access = await credential.getToken(scopes, options).finally(silenceIfDestroyed);
      return { ...access, expiresOnTimestamp: Date.now() + renewalDelayMs(access) + SDK_RENEWAL_MARGIN_MS };
    },
  };
}

async function connect<Client extends { close(): Promise<void> }>(
  connection: Connection,
  { timeoutMs = DEFAULT_TIMEOUT_MS, onLost }: ClientOptions,
  create: (options: EventHubClientOptions, destroyed: AbortSignal) => Client,
): Promise<Connected<Client>> {
  const dialer = await createDialer(connection, onLost);
  const options = {
    retryOptions: { maxRetries: 0, timeoutInMs: timeoutMs },
    webSocketOptions: { webSocket: dialer.webSocket },
    userAgent: 'rxhub',
  };
  const client = create(options, dialer.destroyed);
  boundManagementRenewal(client, dialer.destroyed);
  return connected(client, dialer, () => client.close());
}

function connected<Client>(client: Client, dialer: Dialer, sayGoodbye: () => Promise<void>): Connected<Client> {
  return {
    client,
    destroy: dialer.destroy,
    async close() {
      let timer: NodeJS.Timeout | undefined;
      const patience = new Promise((resolve) => {
        timer = setTimeout(resolve, GOODBYE_TIMEOUT_MS);
      });
      await Promise.race([sayGoodbye().catch(() => {}), patience]);
      clearTimeout(timer);
      dialer.destroy();
    },
  };
}
