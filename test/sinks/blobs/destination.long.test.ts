import { randomBytes } from 'node:crypto';
import { afterAll } from 'vitest';
import { startAzurite } from '../../helpers/azurite.mjs';
import { destinationSuite } from '../../suites/destination-suite.js';
import { blobsIn, linesOf } from './support.js';

const azurite = await startAzurite();
afterAll(() => azurite.close());

destinationSuite('toBlobs', {
  module: 'sinks/blobs/to-blobs.js',
  factory: 'toBlobs',
  badRecord: 'two\nlines',
  async create() {
    const container = await azurite.createContainer();
    const via = (url) => azurite.connectionStringVia(new URL(url).port);
    const secret = randomBytes(32).toString('base64');
    return {
      url: new URL(azurite.url).origin,
      options: (url) => ({ connectionString: via(url), container }),
      refused: (url) => ({ options: { connectionString: via(url).replace(azurite.accountKey, secret) }, secret }),
      read: async () => (await blobsIn(azurite, container)).flatMap(linesOf).map((line) => JSON.parse(line)),
    };
  },
});
