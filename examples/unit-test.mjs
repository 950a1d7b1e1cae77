// Tests a pipeline with no hub and no socket. Any test runner will do; this is Node's own.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { batchWindow, filterValue, groupByKey, sendBatches, splitRecords } from 'rxhub';
import { fromEvents, toMemory } from 'rxhub/testing';
import { lastValueFrom } from 'rxjs';

/**
 * The code under test. It is given its two ends, which in production are fromEventHubs and toEventHubs.
 * @param {import('rxhub').Source<import('rxhub').Payload>} source
 * @param {import('rxhub').Sink<import('rxhub').Payload>} sink
 */
function forwardErrors(source, sink) {
  return source.pipe(
    splitRecords(['azure_records']),
    filterValue((record) => record.get('$.level') === 'Error'),
    groupByKey('$.resourceId'),
    batchWindow(),
    sendBatches(sink),
  );
}

test('forwards the errors, keyed by resource', async () => {
  const error = { resourceId: 'checkout', level: 'Error' };
  const source = fromEvents([{ body: { records: [error, { resourceId: 'checkout', level: 'Verbose' }] } }]);
  const sink = toMemory();

  await lastValueFrom(forwardErrors(source, sink));

  assert.equal(sink.batches[0]?.key, 'checkout');
  assert.deepEqual(
    sink.values.map((record) => record.json()),
    [error],
  );
  assert.equal(source.snapshot().counts.dropped, 1);
});

test('sets a broken event aside, and goes on', async () => {
  const deadLetter = toMemory();
  const source = fromEvents([{ body: '{"records":[{"level":' }, { body: { records: [{ level: 'Error' }] } }], {
    deadLetter,
  });
  const sink = toMemory();

  await lastValueFrom(forwardErrors(source, sink));

  assert.equal(deadLetter.values.length, 1);
  assert.equal(sink.values.length, 1);
});
