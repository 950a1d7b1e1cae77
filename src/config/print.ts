// What `check --print` shows. Text is hidden unless it is listed here, so a setting that is added later cannot leak.
import { stringify } from 'yaml';
import { parseAddress } from '../azure/connection-string.js';
import { HIDDEN, redact, redactUrl } from '../azure/redact.js';
import { withDefaults } from './assembly/site.js';
import { withoutUnits } from './findings.js';
import type { LoadedConfig } from './load.js';
import { DURATIONS, isRecord, mapScalars, withUnit } from './values.js';

type Show = (value: unknown) => unknown;

const SIZES = { GB: 2 ** 30, MB: 2 ** 20, KB: 2 ** 10 };

const hide: Show = () => HIDDEN;
const asItIs: Show = (value) => value;
const url: Show = (value) => redactUrl(String(value));
/** The path of a webhook is its secret. */
const origin: Show = (value) => URL.parse(String(value))?.origin ?? HIDDEN;
/** PEM text may hold a private key beside the certificate. */
const fileName: Show = (value) => (String(value).includes('-----BEGIN') ? HIDDEN : value);
const address: Show = (value) => {
  const { host = HIDDEN, port } = parseAddress(String(value)) ?? {};
  return port === undefined ? host : `${host}:${port}`;
};

/** The items of a list, or a value alone. */
function each(show: Show): Show {
  return (value) => (Array.isArray(value) ? value.map(show) : show(value));
}

/** A map whose names are the user's own. */
function named(show: Show): Show {
  return (value) => Object.fromEntries(Object.entries(Object(value)).map(([name, item]) => [name, show(item)]));
}

/** A map of settings, or the word that stands for one. Our numbers and switches are never secret. */
function settings(shown: Readonly<Record<string, Show>>): Show {
  function member([name, value]: [string, unknown]): [string, unknown] {
    if (value === undefined) return [name, value];
    const show = shown[name];
    if (show) return [name, show(value)];
    if (typeof value !== 'number') return [name, typeof value === 'boolean' ? value : HIDDEN];
    if (name.endsWith('Ms')) return [withoutUnits(name), withUnit(value, DURATIONS)];
    return [name, name.endsWith('Bytes') ? withUnit(value, SIZES) : value];
  }
  return (value) => (isRecord(value) ? Object.fromEntries(Object.entries(value).map(member)) : value);
}

function plain(...names: readonly string[]): Record<string, Show> {
  return Object.fromEntries(names.map((name) => [name, asItIs]));
}

const identity = {
  servicePrincipal: settings({ ...plain('tenantId', 'clientId'), authorityHost: url, authorityCa: fileName }),
  managedIdentity: settings(plain('clientId')),
};
const encoding = { ...plain('encoding', 'charset', 'compression'), csv: settings(plain('delimiter', 'columns')) };
const endpoint = {
  ...plain('type', 'description', 'path', 'eventHub', 'protocol'),
  ...identity,
  ...encoding,
  namespace: address,
  customEndpointAddress: address,
  brokers: each(address),
  proxy: url,
  namedKey: settings(plain('name')),
  tls: settings({ ...plain('serverName', 'minVersion', 'maxVersion'), ca: fileName, cert: fileName }),
};
const destination = {
  ...endpoint,
  ...plain('partitionKey', 'routing', 'inherit', 'partitioner', 'batchCompression', 'contentType'),
  properties: named(hide),
};
const condition: Show = (value) => conditionParts(value);
const conditionParts = settings({
  ...plain('source'),
  properties: named(hide),
  fields: named(hide),
  any: each(condition),
  all: each(condition),
  not: condition,
});
const steps = each(
  settings({
    ...plain('decodeField', 'groupByKey', 'envelope', 'wrap', 'use', 'remove', 'select', 'rename'),
    set: named(hide),
    mask: settings(plain('path', 'pattern', 'replacement')),
    hash: settings(plain('path')),
    sample: settings(plain('by')),
    lookup: settings({ ...plain('file', 'by', 'column', 'into'), ...encoding }),
    splitRecords: settings(plain('rules')),
    decode: settings(encoding),
    keep: condition,
    drop: condition,
    distinct: settings(plain('name', 'by')),
    window: settings(plain('name', 'time', 'aggregates')),
    addOrigin: settings(plain('field')),
    normalize: settings(plain('format', 'fields')),
    with: hide,
  }),
);
const retry = settings({});
const store = settings({ ...plain('type', 'path', 'container'), ...identity, url });

const source = settings({
  ...endpoint,
  ...plain('consumerGroup', 'startPosition', 'onCheckpointOutOfRange', 'ownerId', 'receiver', 'onReject', 'tags', 'to'),
  ...plain('stateScope'),
  checkpoints: store,
  stateStore: store,
  deadLetter: settings(destination),
  steps,
});
const sink = settings({
  ...destination,
  ...plain('fromRecord', 'cron', 'timeZone', 'outputs'),
  ...plain('container', 'method', 'format', 'index', 'source', 'sourcetype', 'host', 'time', 'pipeline', 'id'),
  ...plain('ruleId', 'stream', 'longFields', 'use'),
  url: origin,
  audience: url,
  headers: named(hide),
  with: hide,
  when: condition,
  steps,
  batchWindow: settings({}),
  retry,
  storeAndForward: settings({ ...plain('path'), retry }),
});
const harmless = settings({
  ...plain('description', 'modules', 'stateFolder', 'logLevel', 'tags'),
  secrets: named(settings(plain('type', 'path', 'use'))),
  ruleSets: named(each(settings({ ...plain('type', 'path', 'copy', 'as', 'delimiter', 'pattern'), when: condition }))),
  steps: named(steps),
  sources: named(source),
  sinks: named(sink),
});

/** The config in our own schema, with its references resolved and its files named. */
export function printConfig(loaded: LoadedConfig): string {
  const { config, dialect, hidden } = loaded;
  const sources = Object.entries(config.sources).map(([name, given]) => [name, withDefaults(name, given, loaded)]);

  const filled = { ...config, sources: Object.fromEntries(sources) };
  const whole = mapScalars(filled, [], (value) => withoutSecrets(value, [...hidden]));
  const body = stringify(harmless(whole), { lineWidth: 0 });
  return dialect === undefined ? body : `# Read as a config of ${dialect.name}.\n${body}`;
}

/** What came from a secret is one wherever it is used. */
function withoutSecrets(value: unknown, secrets: readonly string[]): unknown {
  if (typeof value !== 'string') return value;
  // Doubled, so that it stays literal if this is saved and run.
  return secrets.includes(value) ? HIDDEN : redact(value, secrets).replace(/\$(env|path|secret|)\{/g, '$$$&');
}
