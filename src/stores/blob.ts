import type { CheckpointStore } from '@azure/event-hubs';
import type { ContainerClient } from '@azure/storage-blob';
import { z } from 'zod';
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
import { addressFromConnectionString, type BlobAddress, containerUrl } from './blob-address.js';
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

const OWNER = 'blobCheckpoints';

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
    throw invalidOption(
      OWNER,
      'url',
      'an identity signs in over https only.',
      'For an emulator, use connectionString.',
    );
  }
  const context = {
    url: address.url.href,
    setting: parsed.url === undefined ? 'connectionString' : 'url',
    usesIdentity: credential !== undefined,
    secrets: [address.account?.key ?? '', address.url.searchParams.get('sig') ?? ''],
  };
  const diagnose = (error: unknown): Error => diagnoseStorage(error, context);
  return new BlobStore(new Container(() => connect(address, credential), diagnose));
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
