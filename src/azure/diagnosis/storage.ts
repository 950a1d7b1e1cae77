import { RxhubError } from '../../support/errors.js';
import { Failure, type Finding, report, unwrap } from './failure.js';
import { networkFinding } from './network.js';

export interface StorageContext {
  /** The container's URL. Its query, which may be a SAS, is never shown. */
  readonly url: string;
  /** The option that says where the container is. */
  readonly setting: string;
  /** Whether an Entra identity signs in, and not a key or a SAS. */
  readonly usesIdentity: boolean;
  readonly secrets?: readonly string[] | undefined;
}

const ROLE = 'Storage Blob Data Contributor';

/** An error that is already diagnosed passes through. */
export function diagnoseStorage(error: unknown, context: StorageContext): RxhubError {
  const inner = unwrap(error);
  if (inner instanceof RxhubError) return inner;
  const failure = new Failure(inner, context.secrets);
  return report(storageFinding(failure, context), failure);
}

function storageFinding(failure: Failure, { url, setting, usesIdentity }: StorageContext): Finding {
  const { code, statusCode = 0 } = failure;
  const { origin, pathname, hostname, port, protocol } = new URL(url);
  const container = `checkpoint container ${origin}${pathname}`;
  // The hub has a connectionString too.
  const fullName = `checkpoints.${setting}`;
  if (statusCode === 404 || code === 'InvalidResourceName') {
    const cure = 'Correct its name, or create it: rxhub never does, since a typo would then start from nothing.';
    const problem = `There is no ${container}`;
    return { code: 'container-not-found', kind: 'access', problem, setting: 'container', cure };
  }
  if (statusCode === 401 || statusCode === 403) {
    const refusal = { kind: 'access', problem: `Not allowed to use the ${container}` } as const;
    const firewall = "If that is in order, look at the storage account's network rules.";
    if (usesIdentity) {
      const cure = `Give the identity the role "${ROLE}" on the container or its account. ${firewall}`;
      return { ...refusal, code: 'storage-role-missing', setting: ROLE, cure };
    }
    const cure = `Put the account's current key in ${fullName}, or a SAS that may read, write, list and, for state, delete. ${firewall}`;
    return { ...refusal, code: 'storage-unauthorized', setting, cure };
  }
  if (statusCode === 429 || statusCode === 503) {
    const cure = 'If it lasts, raise checkpointIntervalMs, or give the checkpoints a storage account of their own.';
    return { code: 'storage-busy', kind: 'throttled', problem: `The ${container} is being throttled`, cure };
  }
  const peer = { host: hostname, port: port || (protocol === 'http:' ? 80 : 443), setting, fullName };
  const kind = statusCode === 400 ? 'access' : 'weather';
  const cure = `If it lasts, check ${fullName} and the health of the storage account.`;
  const problem = `A request to the ${container} failed`;
  const other: Finding = { code: 'storage-error', kind, problem, setting, cure };
  return networkFinding(failure, { ...peer, caSetting: 'NODE_EXTRA_CA_CERTS' }) ?? other;
}
