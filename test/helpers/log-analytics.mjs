import { randomBytes } from 'node:crypto';
import { startHttpServer } from './http-server.mjs';
import { claimsOf } from './token-server.mjs';

const MAX_BYTES = 1_000_000;
const MAX_FIELD_BYTES = 65_536;
const STREAM = 'Custom-Logs_CL';
export const PUBLISHER = 'Monitoring Metrics Publisher';

/**
 * Stands in for Azure Monitor's Logs Ingestion API, on loopback, as its documentation describes it. It takes the tokens
 * of `tokenServer` that have the role `PUBLISHER`. Like the service, it cuts a long field short without a word.
 */
export async function startLogAnalytics({ certificates, tokenServer, audience = 'https://monitor.azure.com' }) {
  const ruleId = `dcr-${randomBytes(16).toString('hex')}`;

  function answer({ method, url, headers, raw, text }) {
    const { pathname, searchParams } = new URL(url, 'https://127.0.0.1');
    const [, rule, stream] = /^\/dataCollectionRules\/([^/]+)\/streams\/([^/]+)$/.exec(pathname) ?? [];
    const issued = tokenServer.issued.find(({ token }) => headers.authorization === `Bearer ${token}`);
    const claims = issued && claimsOf(issued.token);
    if (claims?.aud !== audience || issued.expiresAt < Date.now()) return [401, 'InvalidToken'];
    if (method !== 'POST' || rule !== ruleId) return [404, 'NotFound'];
    if (!claims.roles.includes(PUBLISHER)) return [403, 'OperationFailed'];
    if (searchParams.get('api-version') !== '2023-01-01') return [400, 'InvalidApiVersion'];
    if (stream !== STREAM) return [400, 'InvalidStream'];
    if (headers['content-type'] !== 'application/json') return [415, 'InvalidContentType'];
    if (Math.max(raw.length, Buffer.byteLength(text)) > MAX_BYTES) return [413, 'ContentLengthLimitExceeded'];
    const rows = JSON.parse(text);
    if (rows.some(service.refuses)) return [400, 'InvalidPayload', `Cannot take ${text}`];
    service.rows.push(...rows.map(withFieldsCut));
    return [204];
  }

  const reply = (status, code, message = code) => ({ status, body: code && { error: { code, message } } });
  const server = await startHttpServer((request) => reply(...answer(request)), { tls: certificates.server });

  const service = {
    /** For `toLogAnalytics`. */
    options: {
      url: server.url,
      ruleId,
      stream: STREAM,
      tls: { ca: certificates.ca.cert },
      servicePrincipal: tokenServer.servicePrincipal,
    },
    rows: [],
    requests: server.requests,
    /** May be replaced. One such row has its whole request refused. */
    refuses: (_row) => false,
    close: server.close,
  };
  return service;
}

function withFieldsCut(row) {
  const cut = (value) => {
    const bytes = Buffer.from(typeof value === 'string' ? value : JSON.stringify(value));
    return bytes.length > MAX_FIELD_BYTES ? bytes.toString('utf8', 0, MAX_FIELD_BYTES) : value;
  };
  return Object.fromEntries(Object.entries(row).map(([name, value]) => [name, cut(value)]));
}
