import { setMaxListeners } from 'node:events';
import http, { type Agent, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { Failure, type Finding, report } from '../../azure/diagnosis/failure.js';
import { connectionLost, networkFinding } from '../../azure/diagnosis/network.js';
import { RxhubError } from '../../support/errors.js';
import type { Endpoint } from './endpoint.js';
import { misconfigured, Reply } from './reply.js';

const MAX_REPLY_BYTES = 16 * 2 ** 20;
/** Under the time after which most servers and firewalls drop an idle connection, often without a word. */
const IDLE_MS = 10_000;

/** By their names in lower case. */
export type Headers = Readonly<Record<string, string>>;

export interface Request {
  /** Default `'POST'`. */
  readonly method?: string | undefined;
  /** With its query. By default the endpoint's own. No request can name another host. */
  readonly path?: string | undefined;
  readonly headers?: Headers | undefined;
  readonly body?: Buffer | undefined;
}

/** Sends requests to one server, on connections that it keeps alive. It follows no redirect, and retries nothing. */
export class HttpClient {
  readonly #transport: typeof http | typeof https;
  readonly #agent: Agent;
  /** Until a proxy answers, the agent does not know of its socket, and only this can end it. */
  readonly #tunnels: AbortController = new AbortController();

  constructor(private readonly endpoint: Endpoint) {
    const { tls, proxy } = endpoint;
    const { signal } = this.#tunnels;
    const pool = { keepAlive: true, timeout: IDLE_MS };
    setMaxListeners(0, signal);
    this.#transport = tls ? https : http;
    this.#agent = proxy ? new HttpsProxyAgent(proxy, { ...pool, signal }) : new this.#transport.Agent(pool);
  }

  /** Resolves whatever the status. */
  async request(request: Request, signal: AbortSignal): Promise<Reply> {
    try {
      const response = await this.#send(request, signal);
      return new Reply(response.statusCode ?? 0, response.headers, await bodyOf(response));
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof RxhubError) throw error;
      const failure = new Failure(error, this.endpoint.secrets);
      throw report(this.#diagnose(failure), failure);
    }
  }

  close(): void {
    this.#tunnels.abort();
    this.#agent.destroy();
  }

  #send({ method = 'POST', path, headers: own, body }: Request, signal: AbortSignal): Promise<IncomingMessage> {
    const { url, tls, authorization } = this.endpoint;
    const headers = { 'user-agent': 'rxhub', ...(authorization && { authorization }), ...own };
    const options = { ...tls, agent: this.#agent, method, path: path ?? url.pathname + url.search, headers, signal };
    return new Promise((resolve, reject) => {
      const outgoing = this.#transport.request(url, options, (response) => {
        // A server that answers before it has read the request may never read the rest.
        response.once('end', () => outgoing.writableFinished || outgoing.destroy());
        resolve(response);
      });
      // The agent would pass the proxy's refusal off as the server's, and a 400 would be blamed on the records.
      outgoing.once('proxyConnect', ({ statusCode }: { readonly statusCode: number }) => {
        if (statusCode !== 200) reject(proxyRefused(url, statusCode));
      });
      outgoing.on('error', reject).end(body);
    });
  }

  #diagnose(failure: Failure): Finding {
    const { url, urlSetting, proxy } = this.endpoint;
    const isDialling = /^E(?!PROTO|RR_)/.test(failure.code);
    const [{ hostname: host, port, protocol }, setting] = proxy && isDialling ? [proxy, 'proxy'] : [url, urlSetting];
    const peer = { host, port: port || (protocol === 'https:' ? 443 : 80), setting, caSetting: 'tls.ca' };
    if (failure.code.startsWith('HPE_') || /wrong.version.number|packet.length/i.test(failure.message)) {
      const cure = `Check the port in ${setting}, and whether it should start with http or https.`;
      return misconfigured(`${url.host} does not speak ${url.protocol.slice(0, -1)}`, setting, cure);
    }
    return networkFinding(failure, peer) ?? connectionLost(url.host);
  }
}

async function bodyOf(response: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > MAX_REPLY_BYTES) return Buffer.alloc(0);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks, bytes);
}

function proxyRefused({ host }: URL, status: number): RxhubError {
  return new RxhubError('proxy-refused', `The proxy would not connect to ${host} (HTTP ${status}).`, {
    kind: status >= 500 || status === 429 ? 'weather' : 'access',
    setting: 'proxy',
    cure: status === 407 ? 'Check the user and password in proxy.' : 'Check that the proxy allows that host and port.',
  });
}
