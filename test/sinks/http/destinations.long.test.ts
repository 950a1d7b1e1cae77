import { onTestFinished } from 'vitest';
import { startHttpServer } from '../../helpers/http-server.mjs';
import { startSplunk } from '../../helpers/splunk.mjs';
import { destinationSuite } from '../../suites/destination-suite.js';

const badRecord = { n: -1, isBad: true };
const refused = () => ({ options: { token: 'an-old-token' }, secret: 'an-old-token' });

for (const format of ['lines', 'array']) {
  destinationSuite(`toHttp with ${format}`, {
    module: 'sinks/http/to-http.js',
    factory: 'toHttp',
    badRecord,
    async create() {
      const stored = [];
      const server = await startHttpServer(({ method, headers, text }) => {
        if (headers.authorization !== 'Bearer the-token') return { status: 401, body: headers.authorization };
        if (method !== 'POST') return { status: 405 };
        const records = JSON.parse(format === 'array' ? text : `[${text.trim().split('\n')}]`);
        if (records.some(({ isBad }) => isBad)) return { status: 400, body: text };
        stored.push(...records);
        return { status: 204 };
      });
      onTestFinished(() => server.close());
      return { url: server.url, options: (url) => ({ url, format, token: 'the-token' }), refused, read: () => stored };
    },
  });
}

for (const acknowledge of [false, true]) {
  destinationSuite(acknowledge ? 'toSplunk with acknowledgement' : 'toSplunk', {
    module: 'sinks/http/to-splunk.js',
    factory: 'toSplunk',
    badRecord,
    async create() {
      const splunk = await startSplunk({ useAck: acknowledge, isBad: ({ event }) => event.isBad });
      onTestFinished(() => splunk.close());
      const options = (url) => ({ url, token: splunk.token, acknowledge });
      return { url: splunk.url, options, refused, read: () => splunk.events.map(({ event }) => event) };
    },
  });
}
