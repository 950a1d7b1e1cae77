// The fields that a device and a target both have.
import { nearestName } from '../../../support/options.js';
import type { Dialect } from '../../dialect.js';
import { ACTIONS } from '../../schema/steps.js';
import { type Field, isMap, noteUnused } from '../field.js';
import { type Part, servicePrincipalOf } from '../mapping.js';

export const ENTRY = ['name', 'description', 'type', 'pipelines', 'status', 'properties', 'rxhub'] as const;
export const CONNECTION = [
  'event_hub',
  'client_connection_string',
  'tenant_id',
  'client_id',
  'client_secret',
  'namespace',
  'tls',
] as const;

export type ConnectionFields = Record<(typeof CONNECTION)[number], Field>;

export const FIELD_NAMES: Dialect['fieldNames'] = {
  eventHub: 'event_hub',
  connectionString: 'client_connection_string',
  servicePrincipal: 'tenant_id, client_id and client_secret',
  tenantId: 'tenant_id',
  clientId: 'client_id',
  clientSecret: 'client_secret',
  'tls.cert': 'tls.cert_name',
  'tls.key': 'tls.key_name',
  'tls.passphrase': 'tls.passphrase',
  'tls.ca': 'tls.ca_name',
  'tls.serverName': 'tls.server_name',
  'tls.minVersion': 'tls.min_tls_version',
  'tls.maxVersion': 'tls.max_tls_version',
  'tls.insecureSkipVerify': 'tls.insecure_skip_verify',
  consumerGroup: 'consumer_group',
  startPosition: 'start_position',
  'checkpoints.connectionString': 'container_connection_string',
  'checkpoints.url': 'container_url',
  maxBufferBytes: 'max_buffer_size',
  partitionId: 'partition.id',
  partitionKey: 'partition.key',
  maxBytes: 'max_bytes',
  maxEvents: 'max_events',
  timeoutMs: 'timeout',
};

const TLS = [
  'status',
  'cert_name',
  'key_name',
  'passphrase',
  'ca_name',
  'server_name',
  'min_tls_version',
  'max_tls_version',
  'insecure_skip_verify',
] as const;
const TLS_VERSIONS = { 'tls1.0': 'TLSv1', 'tls1.1': 'TLSv1.1', 'tls1.2': 'TLSv1.2', 'tls1.3': 'TLSv1.3' };

export function principalOf({ tenant_id, client_id, client_secret }: ConnectionFields): Field | undefined {
  return servicePrincipalOf(tenant_id, client_id, client_secret);
}

/** The connection string wins over a namespace. */
export function connectionOf(fields: ConnectionFields, servicePrincipal: Field | undefined): Part {
  const { event_hub, client_connection_string: connectionString, namespace } = fields;
  const eventHub = event_hub.required();
  if (!connectionString.isSet) {
    return { eventHub, namespace: namespace.required('Set it, or client_connection_string.'), servicePrincipal };
  }
  noteUnused('client_connection_string names the namespace', namespace);
  return { eventHub, connectionString };
}

export function noteUnusedPrincipal({ tenant_id, client_id, client_secret }: ConnectionFields): void {
  noteUnused('client_connection_string signs in', tenant_id, client_id, client_secret);
}

export function tlsOf(block: Field, defaults: { readonly cert?: string; readonly key?: string } = {}): Field {
  const { status, ...tls } = block.members(TLS, {
    client_ca_name: 'is for devices that accept connections. To trust an authority, write ca_name.',
  });
  if (!status.flag(false)) {
    noteUnused('tls.status is not true. The connection is encrypted all the same', ...Object.values(tls));
    return block.as(undefined);
  }
  return block.as({
    cert: tls.cert_name.or(defaults.cert),
    key: tls.key_name.or(defaults.key),
    passphrase: tls.passphrase.optional(),
    ca: tls.ca_name.optional(),
    serverName: tls.server_name.optional(),
    minVersion: tls.min_tls_version.as(tls.min_tls_version.choice(TLS_VERSIONS)),
    maxVersion: tls.max_tls_version.as(tls.max_tls_version.choice(TLS_VERSIONS)),
    insecureSkipVerify: tls.insecure_skip_verify.optional(),
  });
}

/** Each name is a step of ours. What a module exports is known only once it is loaded. */
export function pipelinesOf(pipelines: Field, root: Field): Field[] {
  const steps = root.get('steps').value;
  const known = [...(isMap(steps) ? Object.keys(steps) : []), ...ACTIONS];
  return pipelines.items().map((item) => {
    const field = isMap(item.value) ? item.members(['name']).name : item;
    const name = field.required().text();
    if (name === undefined || known.includes(name) || root.get('modules').isSet) return field;
    const nearest = nearestName(name, known.slice(0, -ACTIONS.length));
    field.refuse(
      `${name} is a VirtualMetric pipeline, which rxhub does not have. ${nearest ? `Did you mean ${nearest}? ` : ''}` +
        'With the entries under devices and targets, define it under a top-level steps, or export a step of that ' +
        'name from a file listed under a top-level modules.',
    );
    return field;
  });
}

/** A duration of ours, from a number of seconds. */
export function timeoutOf(timeout: Field, defaultSeconds: number): Field {
  if (timeout.hasReference) return timeout.as(`${timeout.value}s`);
  const seconds = timeout.integer(Number.NEGATIVE_INFINITY) ?? defaultSeconds;
  if (seconds <= 0) timeout.note(`is not above 0, so the default of ${defaultSeconds} is used.`);
  return timeout.as(`${seconds > 0 ? seconds : defaultSeconds}s`);
}
