import type { AccessToken, GetTokenOptions, TokenCredential } from '@azure/core-auth';
import type { ClientSecretCredentialOptions } from '@azure/identity';
import { diagnoseSignIn } from './diagnosis/entra.js';
import type { IdentityOptions, ServicePrincipal } from './sign-in.js';

/** Neither the library nor the SDKs that call it ever give up on a token request. */
const TOKEN_TIMEOUT_MS = 30_000;

/** A `TokenCredential` that always gives a token or a diagnosed error, and in bounded time. */
export interface Credential extends TokenCredential {
  getToken(scopes: string | string[], options?: GetTokenOptions): Promise<AccessToken>;
}

type Library = typeof import('@azure/identity');
type Policy = NonNullable<ClientSecretCredentialOptions['additionalPolicies']>[number]['policy'];

/** `@azure/identity` is loaded with the first token. `authorityCa` is PEM text by now. */
export function createCredential(options: IdentityOptions, setting: keyof IdentityOptions | undefined): Credential {
  const secrets = options.servicePrincipal ? [options.servicePrincipal.clientSecret] : [];
  let inner = options.credential;

  async function fetchToken(scopes: string | string[], tokenOptions?: GetTokenOptions): Promise<AccessToken> {
    if (inner === undefined) {
      const library = await import('@azure/identity');
      inner ??= libraryCredential(library, options);
    }
    const token = await inner.getToken(scopes, tokenOptions);
    if (!token) throw new Error('the credential returned no token');
    return token;
  }

  return {
    async getToken(scopes, tokenOptions) {
      let timer: NodeJS.Timeout | undefined;
      const timeout = new Promise<never>((_resolve, reject) => {
        const late = (): void => reject(Object.assign(new Error('no token came in time'), { code: 'ETIMEDOUT' }));
        timer = setTimeout(late, TOKEN_TIMEOUT_MS).unref();
      });
      try {
        return await Promise.race([fetchToken(scopes, tokenOptions), timeout]);
      } catch (error) {
        throw diagnoseSignIn(error, setting, secrets);
      } finally {
        clearTimeout(timer);
      }
    },
  };
}

function libraryCredential(library: Library, { servicePrincipal, managedIdentity }: IdentityOptions): TokenCredential {
  if (servicePrincipal) return servicePrincipalCredential(library, servicePrincipal);
  if (managedIdentity === true) return new library.ManagedIdentityCredential();
  if (managedIdentity) return new library.ManagedIdentityCredential({ clientId: managedIdentity.clientId });
  return new library.DefaultAzureCredential();
}

/**
 * The library reports an unknown tenant, an untrusted certificate and a closed port all as the same "endpoints
 * resolution error". So we listen in on its requests, and throw what really happened.
 */
function servicePrincipalCredential(library: Library, principal: ServicePrincipal): TokenCredential {
  const { tenantId, clientId, clientSecret, authorityHost, authorityCa, disableInstanceDiscovery } = principal;
  let lastFailure: unknown;
  const witness: Policy = {
    name: 'rxhubWitness',
    async sendRequest(request, next) {
      request.timeout = TOKEN_TIMEOUT_MS;
      try {
        const response = await next(request);
        const { status, bodyAsText } = response;
        lastFailure = status < 400 ? undefined : { statusCode: status, message: `HTTP ${status} ${bodyAsText}` };
        return response;
      } catch (error) {
        lastFailure = error;
        throw error;
      }
    },
  };
  const credential = new library.ClientSecretCredential(tenantId, clientId, clientSecret, {
    ...(authorityHost && { authorityHost }),
    ...(authorityCa && { tlsOptions: { ca: authorityCa } }),
    disableInstanceDiscovery,
    additionalPolicies: [{ policy: witness, position: 'perCall' }],
    // The caller retries, where it can be seen.
    retryOptions: { maxRetries: 0 },
  });
  return {
    getToken: (scopes, options) =>
      credential.getToken(scopes, options).catch((error: unknown) => Promise.reject(lastFailure ?? error)),
  };
}
