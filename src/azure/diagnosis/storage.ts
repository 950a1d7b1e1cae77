import type { RestError } from '@azure/storage-blob';
import { RxhubError } from '../../support/errors.js';
import { retryAfterOf } from '../../support/retry.js';
import { Failure, type Finding, report, unwrap } from './failure.js';
import { networkFinding } from './network.js';

/** What a container is for, in the words that its errors need. */
export interface StorageUse {
  readonly noun: string;
  /** What a cure calls one of its options. */
  nameOf(setting: string): string;
  /** What a SAS must allow. */
  readonly permissions: string;
  readonly caSetting: string;
  readonly missingCure: string;
  readonly busyCure: string;
}

export interface StorageContext {
  /** The container's URL, with no SAS. */
  readonly address: string;
  readonly use: StorageUse;
  /** The option that says where the container is. */
  readonly setting: string;
  /** Whether an Entra identity signs in, and not a key or a SAS. */
  readonly usesIdentity: boolean;
  readonly secrets: readonly string[];
}

const ROLE = 'Storage Blob Data Contributor';

/** An error that is already diagnosed passes through. */
export function diagnoseStorage(error: unknown, context: StorageContext): RxhubError {
  const inner = unwrap(error);
  if (inner instanceof RxhubError) return inner;
  const failure = new Failure(inner, context.secrets);
  const { response }: Partial<RestError> = Object(inner);
  const retryAfterMs = retryAfterOf(response?.headers.get('retry-after'), response?.headers.get('date'));
  return report({ ...storageFinding(failure, context), retryAfterMs }, failure);
}

function storageFinding(failure: Failure, { address, use, setting, usesIdentity }: StorageContext): Finding {
  const { code, statusCode = 0 } = failure;
  const { hostname, port, protocol } = new URL(address);
  const container = `${use.noun} ${address}`;
  const fullName = use.nameOf(setting);
  if (statusCode === 404 || code === 'InvalidResourceName') {
    const problem = `There is no ${container}`;
    return { code: 'container-not-found', kind: 'access', problem, setting: 'container', cure: use.missingCure };
  }
  if (statusCode === 401 || statusCode === 403) {
    const refusal = { kind: 'access', problem: `Not allowed to use the ${container}` } as const;
    const firewall = "If that is in order, look at the storage account's network rules.";
    if (usesIdentity) {
      const cure = `Give the identity the role "${ROLE}" on the container or its account. ${firewall}`;
      return { ...refusal, code: 'storage-role-missing', setting: ROLE, cure };
    }
    const cure = `Put the account's current key in ${fullName}, or a SAS that may ${use.permissions}. ${firewall}`;
    return { ...refusal, code: 'storage-unauthorized', setting, cure };
  }
  if (statusCode === 407) {
    const cure = "Put the user and password that it wants in the proxy's address.";
    return { code: 'proxy-refused', kind: 'access', problem: `The proxy bars the way to the ${container}`, cure };
  }
  if (code.startsWith('BlobImmutable')) {
    const cure = "Allow protected append writes in the container's policy or legal hold, or use another container.";
    const problem = `The blobs of the ${container} are immutable`;
    return { code: 'storage-immutable', kind: 'access', problem, setting: 'container', cure };
  }
  if (statusCode === 429 || statusCode === 503) {
    return {
      code: 'storage-busy',
      kind: 'throttled',
      problem: `The ${container} is being throttled`,
      cure: use.busyCure,
    };
  }
  if (statusCode >= 300 && statusCode < 400) {
    const cure = `No redirect is followed. Put the storage account's own address in ${fullName}.`;
    return {
      code: 'storage-error',
      kind: 'access',
      problem: `The ${container} answered with a redirect`,
      setting,
      cure,
    };
  }
  const peer = { host: hostname, port: port || (protocol === 'http:' ? 80 : 443), setting, fullName };
  const kind = statusCode === 400 ? 'access' : 'weather';
  const cure = `If it lasts, check ${fullName} and the health of the storage account.`;
  const problem = `A request to the ${container} failed`;
  const other: Finding = { code: 'storage-error', kind, problem, setting, cure };
  return networkFinding(failure, { ...peer, caSetting: use.caSetting }) ?? other;
}
