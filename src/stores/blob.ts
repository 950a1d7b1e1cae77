import type { CheckpointStore } from '@azure/event-hubs';
import type { ContainerClient } from '@azure/storage-blob';
import { z } from 'zod';
import { fieldsOf, unquoted } from '../azure/connection-string.js';
import { diagnoseStorage } from '../azure/diagnosis/storage.js';
import {
  type Credential,
  chosenSignIn,
  filledText,
  IDENTITY_SETTINGS,
  type IdentityOptions,
  identityShape,
  resolveIdentity,
} from '../azure/sign-in.js';
import { invalidOption, parseOptions } from '../support/options.js';
import { Container } from './blob-container.js';
import { BlobStore } from './blob-store.js';

/** Give `connectionString` and `container`, or `url` and an identity. The hub's own sign-in may be of either kind. */
export interface BlobCheckpointsOptions extends IdentityOptions {
  /** The storage account's, with a key or a SAS. */
  readonly connectionString?: string | undefined;
  /** The container's address, or the account's. With no SAS in it, an identity signs in. */
  readonly url?: string | undefined;
  /** It must exist: rxhub never creates it. */
  readonly container?: string | undefined;
}

/** Where a container is, and the shared key if that is how we sign in. A SAS is the URL's query. */
interface BlobAddress {
  readonly url: URL;
  readonly account?: { readonly name: string; readonly key: string };
}

const OWNER = 'blobCheckpoints';
const CONTAINER_NAME = /^(?=.{3,63}$)[a-z\d]+(-[a-z\d]+)*$/;
const COPY_AGAIN =
  'Copy the whole string from the storage account\'s "Access keys" in the portal. It has the form ' +
  'DefaultEndpointsProtocol=https;AccountName=NAME;AccountKey=KEY;EndpointSuffix=core.windows.net. In a shell, quote it.';
/** What `UseDevelopmentStorage=true` stands for. The key is the emulator's own, and public. */
const DEVELOPMENT_STORAGE =
  'BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1;AccountName=devstoreaccount1;' +
  'AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==';

export const blobCheckpointsSchema = z.strictObject({
  connectionString: filledText.optional(),
  url: filledText.optional(),
  container: filledText.optional(),
  ...identityShape,
});

/** Keeps positions and ownership in a blob container, as the Azure SDKs do, so that replicas share the partitions. */
export function blobCheckpoints(options: BlobCheckpointsOptions): CheckpointStore {
  const parsed = parseOptions(OWNER, blobCheckpointsSchema, options);
  const address = addressOf(parsed);
  const hasSas = address.url.searchParams.has('sig');
  const credential = parsed.url === undefined || hasSas ? undefined : resolveIdentity(OWNER, parsed).credential;
  if (credential && address.url.protocol !== 'https:') {
    const cure = 'For an emulator, use connectionString.';
    throw invalidOption(OWNER, 'url', 'an identity signs in over https only.', cure);
  }
  const context = {
    url: address.url.href,
    setting: parsed.url === undefined ? 'connectionString' : 'url',
    usesIdentity: credential !== undefined,
    secrets: [address.account?.key ?? '', address.url.searchParams.get('sig') ?? ''],
  };
  const diagnose = (error: unknown): Error => diagnoseStorage(error, context);
  return new BlobStore(
    new Container(address.url.origin + address.url.pathname, () => connect(address, credential), diagnose),
  );
}

function addressOf(options: BlobCheckpointsOptions): BlobAddress {
  const { connectionString, url, container } = options;
  if (connectionString !== undefined) {
    chosenSignIn(OWNER, options, ['connectionString', 'url', ...IDENTITY_SETTINGS]);
    return addressFromConnectionString(connectionString, container);
  }
  if (url === undefined) throw invalidOption(OWNER, 'connectionString', 'is missing.', 'Give it, or url.');
  const address = { url: containerUrl('url', url, container) };
  if (address.url.searchParams.has('sig')) chosenSignIn(OWNER, options, ['url', ...IDENTITY_SETTINGS]);
  return address;
}

async function connect({ url, account }: BlobAddress, credential: Credential | undefined): Promise<ContainerClient> {
  const { ContainerClient, StorageSharedKeyCredential } = await import('@azure/storage-blob');
  const signer = account ? new StorageSharedKeyCredential(account.name, account.key) : credential;
  // The second try, which comes at once, is for a kept-alive socket that the service has closed. The caller makes any
  // further ones, where they can be seen.
  return new ContainerClient(url.href, signer, { retryOptions: { maxTries: 2 } });
}

/** The SDK's parser would do, but it is slow to load, and minds the case of names. */
function addressFromConnectionString(text: string, container: string | undefined): BlobAddress {
  const refuse = (problem: string): Error => invalidOption(OWNER, 'connectionString', problem, COPY_AGAIN);
  if (/^https?:/i.test(text)) throw invalidOption(OWNER, 'connectionString', 'it is a URL.', 'Give it as url.');
  const fields = fieldsOf(unquoted(text), refuse);
  const isDevelopment = fields.get('usedevelopmentstorage')?.toLowerCase() === 'true';
  if (isDevelopment) return addressFromConnectionString(DEVELOPMENT_STORAGE, container);
  if (fields.has('endpoint')) throw refuse('it belongs to Event Hubs, not to a storage account.');

  const name = fields.get('accountname');
  const scheme = fields.get('defaultendpointsprotocol') ?? 'https';
  const suffix = fields.get('endpointsuffix') ?? 'core.windows.net';
  const endpoint = fields.get('blobendpoint') ?? (name && `${scheme}://${name}.blob.${suffix}`);
  if (!endpoint) throw refuse('it has neither an AccountName nor a BlobEndpoint.');
  const url = containerUrl('connectionString', endpoint, container);

  const key = fields.get('accountkey');
  if (name && key) return { url, account: { name, key } };
  if (key) throw refuse('it has no AccountName.');
  url.search = fields.get('sharedaccesssignature') ?? '';
  if (url.search === '') throw refuse('it has neither an AccountKey nor a SharedAccessSignature.');
  return { url };
}

/** `text` is the address of the container, or of its account. */
function containerUrl(setting: string, text: string, container: string | undefined): URL {
  const url = URL.parse(text);
  if (url === null || !/^https?:$/.test(url.protocol) || url.username !== '') {
    throw invalidOption(OWNER, setting, 'expected an address like https://NAME.blob.core.windows.net/CONTAINER.');
  }
  const segments = url.pathname.split('/').filter((segment) => segment !== '');
  // An emulator, which has no domain of its own, puts the account's name in the path.
  const isEmulator = /^([\d.]+|[^.]+|host\.docker\.internal)$/.test(url.hostname);
  const account = segments.splice(0, isEmulator ? 1 : 0);
  if (container === undefined && segments.length === 0) {
    throw invalidOption(OWNER, 'container', `is missing, and ${setting} names none.`);
  }
  const name = container ?? segments.join('/');
  if (segments.length > 0 && segments.join('/') !== name) {
    throw invalidOption(OWNER, 'container', `differs from the one in ${setting}.`, 'Name it once.');
  }
  if (!CONTAINER_NAME.test(name)) {
    const problem = "a container's name has 3 to 63 lower-case letters, digits and single hyphens.";
    throw invalidOption(OWNER, container === undefined ? setting : 'container', problem);
  }
  url.pathname = [...account, name].join('/');
  return url;
}
