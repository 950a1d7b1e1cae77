import { onTestFinished } from 'vitest';
import { startLocalHub } from '../../src/testing/index.js';

export const LIBRARY = new URL('../../dist/index.js', import.meta.url).href;

export async function startHub(partitions = 2) {
  const hub = await startLocalHub({ hubs: { logs: partitions, processed: 2 }, keys: KEYS });
  onTestFinished(() => hub.close());
  const at = (eventHub, keyName = 'all') => ({ connectionString: hub.connectionStringFor({ keyName }), eventHub });
  const source = { type: 'eventHubs', ...at('logs'), startPosition: 'earliest' };
  const publish = (...bodies) =>
    hub.publish(
      'logs',
      bodies.map((body) => JSON.stringify(body)),
    );
  return { hub, at, source, publish };
}

const rights = ['send', 'listen'] as const;
const KEYS = { all: { key: 'Zmlyc3Qta2V5', rights }, late: { key: 'c2Vjb25kLWtleQ==', rights } };

export const linesOf = (text) => text.split('\n').filter(Boolean);
