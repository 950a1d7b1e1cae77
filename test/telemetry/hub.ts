import { onTestFinished } from 'vitest';
import { fromEventHubs, memoryCheckpoints, toEventHubs } from '../../src/index.js';
import { startLocalHub } from '../../src/testing/index.js';
import { recordingLogger } from '../helpers/pipeline.js';

export async function startHub(options = {}) {
  const hub = await startLocalHub({ hubs: { in: 1, out: 1 }, ...options });
  onTestFinished(() => hub.close());
  const { connectionString } = hub;
  const logger = recordingLogger();
  const defaults = { connectionString, eventHub: 'in', startPosition: 'earliest', checkpointIntervalMs: 0, logger };
  return {
    hub,
    source: (settings = {}) => fromEventHubs({ ...defaults, checkpoints: memoryCheckpoints(), ...settings }),
    sink: () => toEventHubs({ connectionString, eventHub: 'out', logger }),
  };
}

export const envelope = (...records) => JSON.stringify({ records });

export const traceparent = (n) => `00-${'a'.repeat(32)}-${(n + 1).toString(16).padStart(16, '0')}-01`;
