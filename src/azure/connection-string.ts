import { invalidOption } from '../support/options.js';
import type { SignIn } from './sign-in.js';

export interface Address {
  readonly host: string;
  readonly port: number | undefined;
}

/** Where a namespace is and how to sign in to it, with what only a connection string can say. */
export interface Namespace {
  readonly endpoint: Address;
  readonly signIn: SignIn;
  readonly entityPath?: string | undefined;
  readonly isEmulator?: boolean;
}

const COPY_AGAIN =
  'Copy the whole string from "Shared access policies" in the portal. It has the form ' +
  'Endpoint=sb://NAME.servicebus.windows.net/;SharedAccessKeyName=POLICY;SharedAccessKey=KEY. In a shell, quote it.';

/** Reads `host`, `host:port` or a URL of any scheme. */
export function parseAddress(text: string): Address | undefined {
  // Under a scheme that URL does not know, it keeps port 443 and leaves the case alone.
  const url = URL.parse(`sb://${text.trim().replace(/^[a-z]+:\/\//i, '')}`);
  if (url === null || url.username !== '' || !/^([\w-]+(\.[\w-]+)*|\[.+\])$/.test(url.hostname)) return undefined;
  return { host: url.hostname.toLowerCase(), port: url.port === '' ? undefined : Number(url.port) };
}

export function unquoted(text: string): string {
  return text.trim().replace(/^(["'])(.*)\1$/s, '$2');
}

/** The `Name=value;` fields of a hub's or a storage account's string, by lower-case name. An empty one is undefined. */
export function fieldsOf(text: string, refuse: (problem: string) => Error): ReadonlyMap<string, string | undefined> {
  const fields = new Map<string, string | undefined>();
  for (const part of text.split(';').filter((part) => part.trim() !== '')) {
    const [name = '', ...value] = part.split('=');
    if (value.length === 0) throw refuse('one of its parts is not of the form Name=value.');
    fields.set(name.trim().toLowerCase(), value.join('=').trim() || undefined);
  }
  return fields;
}

/** The SDK's parser would do, but it is slow to load, minds the case of names, and its errors quote the key. */
export function parseConnectionString(owner: string, text: string): Namespace {
  const refuse = (problem: string): Error => invalidOption(owner, 'connectionString', problem, COPY_AGAIN);
  const connectionString = unquoted(text);
  const fields = fieldsOf(connectionString, refuse);
  if (fields.has('accountkey') || fields.has('blobendpoint')) {
    throw refuse('it belongs to a storage account, not to Event Hubs.');
  }

  if (fields.has('hostname') && !fields.has('endpoint')) {
    const cure = 'In the IoT hub, open "Built-in endpoints", and copy the "Event Hub-compatible endpoint".';
    throw invalidOption(owner, 'connectionString', "it is an IoT hub's own, which cannot read events.", cure);
  }

  const endpointText = fields.get('endpoint');
  if (endpointText === undefined) throw refuse('it has no Endpoint.');
  const endpoint = parseAddress(endpointText);
  if (endpoint === undefined) throw refuse('its Endpoint is not an address.');
  const isEmulator = fields.get('usedevelopmentemulator')?.toLowerCase() === 'true';
  const place = { endpoint, entityPath: fields.get('entitypath'), isEmulator };

  const setting = 'connectionString';
  const [name, key, token] = ['keyname', 'key', 'signature'].map((suffix) => fields.get(`sharedaccess${suffix}`));
  if (token !== undefined) {
    if (key !== undefined) throw refuse('it has both a SharedAccessKey and a SharedAccessSignature.');
    return { ...place, signIn: { kind: 'sas', setting, token } };
  }
  if (name === undefined) throw refuse('it has no SharedAccessKeyName.');
  if (key === undefined) throw refuse('it has no SharedAccessKey.');
  return { ...place, signIn: { kind: 'key', setting, name, key, connectionString } };
}
