import type { Command } from 'commander';
import type { ConnectionOptions, Protocol } from '../../azure/connection.js';
import type { IdentityOptions } from '../../azure/sign-in.js';
import { names, oneOf, usageError } from './flag-values.js';

export interface ConnectionFlags
  extends Omit<ConnectionOptions, keyof IdentityOptions | 'namedKey' | 'sasToken' | 'tls'> {
  readonly tenantId?: string;
  readonly clientId?: string;
  readonly managedIdentity?: true | string;
  readonly protocol?: Protocol;
  readonly tlsCa?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsServerName?: string;
  readonly tlsInsecureSkipVerify?: true;
}

const CONNECTION_STRING = 'RXHUB_CONNECTION_STRING';
const CLIENT_SECRET = 'RXHUB_CLIENT_SECRET';
const TLS_PASSPHRASE = 'RXHUB_TLS_PASSPHRASE';

export function addConnectionFlags(command: Command): Command {
  return command
    .optionsGroup('Connection:')
    .option('--connection-string <text>', `safer in ${CONNECTION_STRING}, which other users cannot see`)
    .option('--namespace <host>', "in place of a connection string; signs in with Azure's default credential")
    .option('--event-hub <name>', 'needed unless the connection string has an EntityPath')
    .option('--tenant-id <id>', `sign in as a service principal, whose secret is in ${CLIENT_SECRET}`)
    .option('--client-id <id>', "the service principal's id")
    .option('--managed-identity [client-id]', "sign in as the host's identity, or as one assigned to it")
    .option('--protocol <name>', 'amqp (the default) or kafka', oneOf<Protocol>(['amqp', 'kafka']))
    .option('--brokers <host:port,…>', 'Kafka: what to dial in place of the namespace', names)
    .option('--custom-endpoint-address <host:port>', 'AMQP: what to dial in place of the namespace')
    .option('--web-sockets', 'AMQP: go over WebSockets, on port 443')
    .option('--proxy <url>', 'AMQP: go through an HTTP proxy')
    .option('--tls-ca <file>', 'the authorities to trust')
    .option('--tls-cert <file>', 'a client certificate')
    .option('--tls-key <file>', `its key; a passphrase goes in ${TLS_PASSPHRASE}`)
    .option('--tls-server-name <name>', "the name to expect in the server's certificate")
    .option('--tls-insecure-skip-verify', 'AMQP: accept any certificate')
    .optionsGroup('Options:');
}

/** The library's options for those flags. A flag wins over the environment. */
export function connectionOf(flags: ConnectionFlags): ConnectionOptions & { readonly protocol: Protocol } {
  const { namespace, eventHub, protocol = 'amqp', brokers, customEndpointAddress, webSockets, proxy } = flags;
  const fromEnvironment = namespace === undefined ? process.env[CONNECTION_STRING] || undefined : undefined;
  const connectionString = flags.connectionString ?? fromEnvironment;
  if (connectionString === undefined && namespace === undefined) {
    throw usageError('No hub is named.', `Set ${CONNECTION_STRING}, or give --connection-string or --namespace.`);
  }
  const tls = {
    ca: flags.tlsCa,
    cert: flags.tlsCert,
    key: flags.tlsKey,
    passphrase: flags.tlsKey === undefined ? undefined : process.env[TLS_PASSPHRASE] || undefined,
    serverName: flags.tlsServerName,
    insecureSkipVerify: flags.tlsInsecureSkipVerify,
  };
  return {
    ...{ connectionString, namespace, eventHub, protocol, brokers, customEndpointAddress, webSockets, proxy },
    ...identityOf(flags),
    tls: Object.values(tls).some((value) => value !== undefined) ? tls : undefined,
  };
}

function identityOf({ tenantId, clientId, managedIdentity: host }: ConnectionFlags): IdentityOptions {
  const managedIdentity = typeof host === 'string' ? { clientId: host } : host;
  if (tenantId === undefined && clientId === undefined) return { managedIdentity };
  const clientSecret = process.env[CLIENT_SECRET];
  if (tenantId && clientId && clientSecret) {
    return { managedIdentity, servicePrincipal: { tenantId, clientId, clientSecret } };
  }
  throw usageError(`A service principal needs --tenant-id, --client-id and ${CLIENT_SECRET}.`);
}
