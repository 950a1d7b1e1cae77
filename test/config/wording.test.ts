import { describe, expect, it } from 'vitest';
import { kestra } from '../../src/config/dialects/kestra/flow.js';
import { virtualMetric } from '../../src/config/dialects/virtualmetric/file.js';
import { zephFlow } from '../../src/config/dialects/zephflow.js';
import { wordingOf } from '../../src/config/wording.js';

describe.each([
  ['rxhub', undefined, 'Raise timeoutMs or retry.maxDelayMs.', 'Raise timeout or retry.maxDelay.'],
  ['rxhub', undefined, 'toEventHubs: maxBytes: is 2.', 'maxBytes: is 2.'],
  ['rxhub', undefined, 'Set stateStore to blobCheckpoints().', 'Set stateStore to { type: blob }.'],
  ['VirtualMetric', virtualMetric, 'Raise timeoutMs or lower maxBytes.', 'Raise timeout or lower max_bytes.'],
  ['VirtualMetric', virtualMetric, 'Give it as tls.ca.', 'Give it as tls.ca_name.'],
  ['VirtualMetric', virtualMetric, 'Set webSockets: true.', 'Set rxhub.webSockets: true.'],
  ['VirtualMetric', virtualMetric, 'Raise checkpointIntervalMs.', 'Raise rxhub.checkpointInterval.'],
  ['VirtualMetric', virtualMetric, 'Check checkpoints.connectionString.', 'Check container_connection_string.'],
  ['ZephFlow', zephFlow, 'Check namespace, and the namespace.', 'Check fullyQualifiedNamespace, and the namespace.'],
  ['Kestra', kestra, 'Put the key in namedKey.', 'Put the key in sharedKeyAccountAccessKey.'],
])('for a file of %s', (_name, dialect, message, worded) => {
  it(`says "${worded}", and only once`, () => {
    const word = wordingOf(dialect);
    expect([word(message), word(worded)]).toEqual([worded, worded]);
  });
});

it.each([
  'There is no hub "eventHub" at kiln.servicebus.windows.net.',
  'The record has no durationMs at $.partitionKey.',
  'Cannot write /data/maxBytes/errors.ndjson.',
])('leaves alone what is no setting: %s', (message) => {
  expect([wordingOf(virtualMetric)(message), wordingOf(undefined)(message)]).toEqual([message, message]);
});
