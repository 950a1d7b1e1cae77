import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toHttp } from '../../../src/sinks/http/to-http.js';
import { makeCertificates } from '../../helpers/certificates.mjs';
import { startHttpServer } from '../../helpers/http-server.mjs';
import { range, recordingLogger } from '../../helpers/pipeline.js';
import { until } from '../../helpers/until.js';
import { attempt, opened, record } from '../../suites/sink-driver.js';

const numbered = (count) => range(count).map((n) => record({ n }));
const outcomes = (records) => records.map(({ outcome }) => outcome);
const numbersIn = ({ text }) => JSON.parse(`[${text.trim().split('\n')}]`).map(({ n }) => n);
const failureOf = (promise) => promise.then(expect.unreachable, (error) => error);

async function start(answer = () => ({}), options = {}, listening = {}) {
  const server = await startHttpServer(answer, listening);
  onTestFinished(() => server.close());
  const sink = await opened(toHttp({ url: server.url, ...options }));
  return { server, requests: server.requests, sink, send: (records, context) => attempt(sink, records, context) };
}

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

describe('the body', () => {
  const values = [Buffer.from('{\n  "a": 1.50,\n  "b": 12345678901234567890\n}\n'), 'plain "text"\n', { c: 1 }];

  test.each([
    ['lines', '{"a":1.50,"b":12345678901234567890}\nplain "text"\n{"c":1}\n', 'application/x-ndjson'],
    ['array', '[{"a":1.50,"b":12345678901234567890},"plain \\"text\\"\\n",{"c":1}]', 'application/json'],
  ])('as %s keeps every token', async (format, text, type) => {
    const { send, requests } = await start(undefined, { format, method: 'PUT' });
    await send(values.map((value) => record(value)));
    expect(requests).toMatchObject([{ method: 'PUT', text, headers: { 'content-type': type } }]);
  });

  test('leaves out text that would be two lines, and bytes that are no text', async () => {
    const { send, requests } = await start();
    const records = ['a\nb', Buffer.from([0xff]), 'c'].map((value) => record(value));
    await send(records);
    expect(outcomes(records)).toEqual([
      expect.stringContaining('line break'),
      expect.stringContaining('UTF-8'),
      'acked',
    ]);
    expect(requests).toMatchObject([{ text: 'c\n' }]);
  });

  test('is gzipped where that makes it smaller, on one connection', async () => {
    const { send, requests, server } = await start();
    await send(numbered(100));
    await send(numbered(1));
    expect(requests.map(({ headers }) => headers['content-encoding'])).toEqual(['gzip', undefined]);
    expect(server.connections()).toBe(1);
  });

  test('fills maxBytes to the byte, and rejects a record that cannot fit', async () => {
    const { send, requests } = await start(undefined, { maxBytes: 17, format: 'array', compression: 'none' });
    const records = [...numbered(3), record({ text: 'too long' })];
    await send(records);
    expect(requests.map(({ raw }) => raw.toString())).toEqual(['[{"n":0},{"n":1}]', '[{"n":2}]']);
    expect(records[3].outcome).toBe('Too large: it takes 21 bytes, and a request may have 17.');
  });
});

describe('a field in a header', () => {
  const headers = { 'X-Kind': 'azure:{$.kind}' };
  const ofKinds = (...kinds) => kinds.map((kind, n) => record({ n, kind }));

  test.each([
    [undefined, [[0, 2], [1]]],
    ['key', [[0], [1], [2]]],
  ])('parts the records, in lane %s', async (lane, expected) => {
    const { send, requests } = await start(undefined, { headers });
    await send(ofKinds('a', 'b', 'a'), { lane });
    expect(requests.map(numbersIn)).toEqual(expected);
    expect(requests[1].headers['x-kind']).toBe('azure:b');
  });

  test('stays text, and costs only its record if it is too long', async () => {
    const { send, requests } = await start(undefined, { headers });
    const records = ofKinds('é\r\nX-Admin: 1; a%', 'x'.repeat(2000));
    await send(records);
    expect(requests).toMatchObject([{ headers: { 'x-kind': 'azure:%C3%A9%0D%0AX-Admin: 1%3B a%25' } }]);
    expect(records[1].outcome).toContain('longer than 1024');
  });
});

describe('refusals', () => {
  test('a size that was too large is not tried again in the next batch', async () => {
    const { send, requests } = await start(({ text }) => ({ status: text.length > 300 ? 413 : 200 }));
    await send(numbered(100));
    requests.length = 0;
    await send(numbered(100));
    expect(requests.flatMap(numbersIn)).toEqual(range(100));
  });

  test('a 413 that comes before the body is read is heard', async () => {
    const server = createServer((request, response) => {
      if (request.headers['content-length'] > 300_000) response.writeHead(413, { connection: 'close' }).end();
      else request.resume().on('end', () => response.end());
    });
    const sink = await opened(toHttp({ url: `http://${await listen(server)}`, compression: 'none', maxBytes: 2e7 }));
    const records = range(100).map(() => record('x'.repeat(100_000)));
    for (let tries = 0; tries < 10; tries++)
      await attempt(sink, records).catch((error) => expect(error.retryable).toBe(true));
    expect(new Set(outcomes(records))).toEqual(new Set(['acked']));
  });

  test('a retry sends only what is not stored, in order', async () => {
    const statuses = [200, 500];
    const { send, requests } = await start(() => ({ status: statuses.shift() }), { maxBytes: 16 });
    const records = numbered(6);
    expect(await failureOf(send(records))).toMatchObject({ code: 'destination-failed', kind: 'weather' });
    await send(records);
    expect(requests.map(({ text }) => numbersIn({ text }).join())).toEqual(['0,1', '2,3', '2,3', '4,5']);
  });

  test('a server that calls gzip a bad request costs no record, and gets no more gzip', async () => {
    const { send, requests } = await start(({ headers }) => ({ status: headers['content-encoding'] ? 400 : 200 }));
    const records = ['short', 'long '.repeat(100), 'longer '.repeat(100)].map((text) => record(text));
    await send(records.slice(0, 2));
    await send(records.slice(2));
    expect(outcomes(records)).toEqual(['acked', 'acked', 'acked']);
    expect(requests.map(({ headers }) => headers['content-encoding'])).toEqual(['gzip', undefined, undefined]);
  });

  test('a bad record in the first request does not turn gzip off', async () => {
    const { send, requests } = await start(({ text }) => ({ status: text.includes('bad') ? 400 : 200 }));
    const records = ['bad ', 'good ', 'later '].map((text) => record(text.repeat(100)));
    await send(records.slice(0, 2));
    await send(records.slice(2));
    expect(outcomes(records)).toEqual(['The server answered HTTP 400.', 'acked', 'acked']);
    expect(requests.at(-1).headers['content-encoding']).toBe('gzip');
  });

  test('many bad records are rejected where the server takes another', async () => {
    const { send } = await start((request) => ({ status: String(numbersIn(request)) === '20' ? 200 : 422 }));
    const records = numbered(40);
    await send(records);
    expect(outcomes(records)).toEqual(range(40).map((n) => (n === 20 ? 'acked' : 'The server answered HTTP 422.')));
  });

  test('a server that begins to refuse everything costs no record of a batch', async () => {
    let status = 200;
    const { send } = await start(() => ({ status }));
    await send(numbered(1));
    status = 400;
    const records = numbered(30);
    for (const _ of range(2)) {
      expect(await failureOf(send(records))).toMatchObject({ code: 'destination-refuses-all', kind: 'access' });
    }
    status = 200;
    await send(records);
    expect(new Set(outcomes(records))).toEqual(new Set(['acked']));
  });

  test('at a trickle it costs maxRefusals records, and more only once another is stored', async () => {
    const { send } = await start(({ text }) => ({ status: text === 'good\n' ? 200 : 400 }), { maxRefusals: 2 });
    const records = numbered(4);
    for (const one of records) await send([one]).catch(() => {});
    expect(outcomes(records).map(Boolean)).toEqual([true, true, false, false]);
    await send([record('good')]);
    await send(records);
    expect(outcomes(records)).toEqual(Array(4).fill('The server answered HTTP 400.'));
  });

  const date = 'Wed, 21 Oct 2015 07:28:00 GMT';
  test.each([
    [307, { location: '/elsewhere' }, { code: 'destination-misconfigured', kind: 'access', setting: 'url' }],
    [403, {}, { code: 'destination-unauthorized', kind: 'access' }],
    [404, {}, { code: 'destination-misconfigured', kind: 'access', setting: 'url' }],
    [415, {}, { kind: 'access', setting: 'compression' }],
    [408, {}, { kind: 'weather' }],
    [429, { 'retry-after': 'soon' }, { kind: 'throttled', retryAfterMs: 0 }],
    [429, { 'retry-after': '86400' }, { kind: 'throttled', retryAfterMs: 300_000 }],
    [503, { date, 'retry-after': date.replace(':00 ', ':07 ') }, { kind: 'throttled', retryAfterMs: 7000 }],
  ])('%i with %j is an error that shows no secret, and settles nothing', async (status, headers, expected) => {
    const { server, requests } = await start((request) => ({ status, headers, body: inspect(request) }));
    const sink = await opened(toHttp({ url: `${server.url.replace('//', '//me:hush%2F1@')}/hush-2?key=hush-3` }));
    const records = [record('hush-4')];
    const error = await failureOf(attempt(sink, records));
    expect(error).toMatchObject(expected);
    expect(inspect([error, sink.destination], { depth: null })).not.toContain('hush');
    expect(outcomes(records)).toEqual([undefined]);
    expect(requests).toMatchObject([
      { url: '/hush-2?key=hush-3', headers: { authorization: `Basic ${btoa('me:hush/1')}` } },
    ]);
  });
});

describe('the connection', () => {
  test('a reply without end is cut off', async () => {
    const chunk = Buffer.alloc(2 ** 20);
    const server = createServer((_request, response) => response.on('drain', () => response.write(chunk)).write(chunk));
    const records = numbered(1);
    await attempt(await opened(toHttp({ url: `http://${await listen(server)}` })), records);
    expect(outcomes(records)).toEqual(['acked']);
  });

  test('an abort ends a request that has no answer', async () => {
    const { send, requests } = await start(() => new Promise(() => {}));
    const controller = new AbortController();
    const failure = failureOf(send(numbered(1), { signal: controller.signal }));
    await until(() => requests.length > 0);
    controller.abort('enough');
    expect(await failure).toBe('enough');
  });

  test('takes an authority, a client certificate and a proxy', async () => {
    const { ca, server: own, client, remove } = makeCertificates();
    onTestFinished(remove);
    const { server, send, requests } = await start(undefined, {}, { tls: { ...own, ca: ca.cert, requestCert: true } });
    expect(await failureOf(send(numbered(1)))).toMatchObject({ code: 'certificate-untrusted', setting: 'tls.ca' });

    let tunnels = 0;
    const proxy = await listen(
      createServer().on('connect', ({ headers }, socket) => {
        if (headers['proxy-authorization'] !== `Basic ${btoa('me:right')}`)
          return socket.end('HTTP/1.1 400 No\r\n\r\n');
        tunnels++;
        socket.write('HTTP/1.1 200 OK\r\n\r\n');
        pipeline(socket, connect(new URL(server.url).port, '127.0.0.1'), socket, () => {});
      }),
    );
    const tls = { ca: ca.certPath, cert: client.cert, key: client.key };
    const through = (password) => opened(toHttp({ url: server.url, tls, proxy: `http://me:${password}@${proxy}` }));
    expect(await failureOf(attempt(await through('wrong'), numbered(1)))).toMatchObject({ code: 'proxy-refused' });
    const sink = await through('right');
    for (const _ of range(3)) await attempt(sink, numbered(1));
    expect([requests.length, tunnels]).toEqual([3, 1]);
  });

  test('https to a plain port names the cause', async () => {
    const { server } = await start();
    const error = await failureOf(
      attempt(await opened(toHttp({ url: server.url.replace('http', 'https') })), numbered(1)),
    );
    expect(error).toMatchObject({ kind: 'access', message: expect.stringContaining('does not speak https') });
  });
});

// These sinks are only made, and never send.
describe('options', () => {
  test.each([
    [{ url: 'http://logs.invalid', token: 'hush' }, 'allowPlainHttp'],
    [{ url: 'http://me:hush@logs.invalid' }, 'allowPlainHttp'],
    [{ url: 'http://logs.invalid?code=hush' }, 'allowPlainHttp'],
    [{ url: 'http://logs.invalid', headers: { 'DD-API-KEY': 'hush' } }, 'allowPlainHttp'],
    [{ url: 'http://localhost', token: 'hush', proxy: 'http://proxy.invalid' }, 'allowPlainHttp'],
    [{ url: 'https://me:1/hush@logs.invalid' }, '%2F'],
    [{ url: 'logs.invalid/hush' }, 'expected an address'],
    [{ url: 'https://logs.invalid', token: 'hush\nmore' }, 'one line'],
    [{ url: 'https://logs.invalid', token: 'hush', headers: { Authorization: 'hush' } }, 'two ways'],
    [{ url: 'https://logs.invalid', headers: { 'Content-Length': '1' } }, 'set by the sink'],
  ])('%j is refused', (options, words) => {
    expect(() => toHttp(options)).toThrow(words);
    expect(() => toHttp(options)).not.toThrow('hush');
  });

  test('a risk may be taken when it is asked for', () => {
    const logger = recordingLogger();
    toHttp({ url: 'http://logs.invalid', token: 'hush', allowPlainHttp: true, logger });
    toHttp({ url: 'https://logs.invalid', tls: { insecureSkipVerify: true }, logger });
    expect(logger.lines).toMatchObject([{ level: 'warn', message: expect.stringContaining('insecureSkipVerify') }]);
  });
});
