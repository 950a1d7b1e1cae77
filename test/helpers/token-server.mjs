import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { text } from 'node:stream/consumers';

const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

/** The claims of a token that this server issued. */
export const claimsOf = (token) => JSON.parse(Buffer.from(token.split('.')[1], 'base64url').toString());

/**
 * Stands in for Microsoft Entra ID and a managed identity endpoint, on loopback, for the real `@azure/identity`.
 * Its tokens are unsigned JWTs, which the local hub, Apache Kafka and Azurite all take. `cert`, `key` and `ca` are PEM.
 *
 * `servicePrincipal` is ready to pass as that option. For a managed identity, put `env` into the environment before the
 * first token is asked for: the library keeps its first endpoint, and caches long-lived tokens, for the whole process.
 */
export async function startTokenServer({ cert, key, ca, lifetimeSeconds = 3600 }) {
  const [tenantId, clientId, identityHeader] = [randomUUID(), randomUUID(), randomUUID()];
  const [clientSecret, expiredSecret] = [randomBytes(24).toString('base64url'), randomBytes(24).toString('base64url')];

  function issue(flow, scope, subject) {
    const now = Math.floor(Date.now() / 1000);
    const exp = now + server.lifetimeSeconds;
    const aud = scope.replace(/\/\.default$/, '');
    const claims = { sub: subject, aud, iss: `https://sts.windows.net/${tenantId}/`, iat: now - 1, nbf: now - 1, exp };
    const token = `${encode({ alg: 'none' })}.${encode({ ...claims, roles: server.roles, jti: randomUUID() })}.`;
    server.issued.push({ flow, scope, subject, token, expiresAt: exp * 1000 });
    return { access_token: token, token_type: 'Bearer', expires_in: server.lifetimeSeconds, expires_on: exp };
  }

  function entra(url, form) {
    const [, tenant] = url.pathname.split('/');
    const refuse = (status, error, description) => [status, { error, error_description: description }];
    if (tenant !== tenantId) return refuse(400, 'invalid_tenant', `AADSTS90002: Tenant '${tenant}' not found.`);
    if (url.pathname.endsWith('/openid-configuration')) {
      const base = `${authorityHost}/${tenant}`;
      const endpoints = { authorization_endpoint: `${base}/authorize`, token_endpoint: `${base}/oauth2/v2.0/token` };
      return [200, { ...endpoints, issuer: `${base}/v2.0`, jwks_uri: `${base}/keys` }];
    }
    const secret = form.get('client_secret');
    if (form.get('client_id') !== clientId) return refuse(400, 'unauthorized_client', 'AADSTS700016: No such app.');
    if (secret === expiredSecret) return refuse(401, 'invalid_client', 'AADSTS7000222: The secret is expired.');
    // Quoting the secret back is the worst that an authority could do, so tests look for it in the error.
    if (secret !== clientSecret) return refuse(401, 'invalid_client', `AADSTS7000215: Invalid secret ${secret}.`);
    return [200, issue('service-principal', form.get('scope'), clientId)];
  }

  function managedIdentity({ searchParams }, _form, headers) {
    const subject = searchParams.get('client_id') ?? 'system-assigned';
    if (headers['x-identity-header'] !== identityHeader) return [401, { message: 'Wrong identity header.' }];
    if (![clientId, 'system-assigned'].includes(subject)) return [400, { message: 'No such identity on this host.' }];
    const resource = searchParams.get('resource');
    return [200, { ...issue('managed-identity', `${resource}/.default`, subject), resource }];
  }

  const serve = (answer) => async (request, response) => {
    const form = new URLSearchParams(await text(request).catch(() => ''));
    const [status, body] = server.refusal ?? answer(new URL(request.url, 'http://127.0.0.1'), form, request.headers);
    server.requests += 1;
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  };
  const listeners = [createHttpsServer({ cert, key }, serve(entra)), createHttpServer(serve(managedIdentity))];
  await Promise.all(listeners.map((listener) => once(listener.listen(0, '127.0.0.1'), 'listening')));
  const [entraPort, identityPort] = listeners.map((listener) => listener.address().port);
  const authorityHost = `https://127.0.0.1:${entraPort}`;

  const server = {
    /** May be changed at any time. */
    lifetimeSeconds,
    /** The local hub gives a token the rights of these. */
    roles: ['Azure Event Hubs Data Owner'],
    /** Set it to `[status, body]` to answer every request so. */
    refusal: undefined,
    requests: 0,
    /** Each token so far: `{ flow, scope, subject, token, expiresAt }`. */
    issued: [],
    servicePrincipal: {
      tenantId,
      clientId,
      clientSecret,
      authorityHost,
      authorityCa: ca,
      disableInstanceDiscovery: true,
    },
    expiredSecret,
    env: { IDENTITY_ENDPOINT: `http://127.0.0.1:${identityPort}/token`, IDENTITY_HEADER: identityHeader },
    async close() {
      await Promise.all(
        listeners.map((listener) => {
          listener.close().closeAllConnections();
          return once(listener, 'close');
        }),
      );
    },
  };
  return server;
}
