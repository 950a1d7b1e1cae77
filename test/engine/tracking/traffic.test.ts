import { merge } from 'rxjs';
import { expect, test } from 'vitest';
import { batchWindow, filterValue, fromValues, sendBatches } from '../../../src/index.js';
import { toMemory } from '../../../src/testing/index.js';
import { collect, weather } from '../../helpers/pipeline.js';

const sourceOf = (...sizes) =>
  fromValues(
    sizes.map((size) => Buffer.alloc(size)),
    { deadLetter: toMemory() },
  );

test('bytes out are those confirmed, once each, and no dropped or rejected ones', async () => {
  const source = sourceOf(1, 20, 300, 4000);
  async function send({ records }, { onPublish }) {
    onPublish({ events: 1, bytes: 7, maxBytes: 100 });
    if (records.length === 1) return;
    records[0].ack();
    records[1].reject('bad');
    throw weather();
  }
  const sink = { send, destination: { system: 'test', name: 'siem' } };
  const steps = [filterValue(({ length }) => length > 1), batchWindow({ maxEvents: 3 })];
  await collect(source.pipe(...steps, sendBatches(sink, { retry: { initialDelayMs: 1 } })));

  const sent = { bytesOut: 4020, wireBytesOut: 14 };
  expect(source.snapshot()).toMatchObject({ counts: { bytesIn: 4321, ...sent }, sinks: [{ name: 'siem', ...sent }] });
});

test('merged sources each count their own part of a request', async () => {
  const sources = [sourceOf(100), sourceOf(300)];
  const send = async ({ records }, { onPublish }) => {
    const bytes = records.reduce((sum, { value }) => sum + value.length, 0) / 10;
    onPublish({ events: records.length, bytes, maxBytes: 100 });
  };
  await collect(merge(...sources).pipe(batchWindow(), sendBatches({ send })));

  expect(sources.map((source) => source.snapshot().counts)).toMatchObject([
    { bytesOut: 100, wireBytesOut: 10 },
    { bytesOut: 300, wireBytesOut: 30 },
  ]);
});
