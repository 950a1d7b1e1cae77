import fc from 'fast-check';
import { expect, test } from 'vitest';
// What `createBatch` returns. The package does not export it, and it needs no connection.
import { EventDataBatchImpl } from '../../../node_modules/@azure/event-hubs/dist/esm/eventDataBatch.js';
import { AmqpBatch } from '../../../src/protocols/amqp/batch.js';
import { ByteSlice } from '../../../src/support/byte-slice.js';

const sdkBatch = (key, maxBytes) =>
  new EventDataBatchImpl(
    { connectionId: 'test', config: { entityPath: 'out', host: 'localhost' } },
    maxBytes,
    false,
    key,
  );

const text = (maxLength) => fc.string({ unit: 'binary', maxLength, size: 'max' });
const id = fc.oneof(
  text(64),
  fc.maxSafeNat(),
  fc.uint8Array({ minLength: 16, maxLength: 16 }).map((bytes) => Buffer.from(bytes)),
);
const property = fc.oneof(
  text(100),
  fc.maxSafeInteger(),
  fc.integer(),
  fc.integer({ min: -300, max: 300 }),
  fc.double({ min: -1e9, max: 1e9, noNaN: true }),
  fc.boolean(),
  fc.date({ noInvalidDate: true }),
  fc.uint8Array(),
  fc.constant(null),
);
const fields = fc.record(
  {
    contentType: fc.string(),
    messageId: id,
    correlationId: id,
    properties: fc.dictionary(text(8), property, { maxKeys: 3 }),
  },
  { requiredKeys: [] },
);
/** A range inside a larger buffer, as a split record is. */
const body = fc.tuple(fc.uint8Array({ maxLength: 600, size: 'max' }), fc.nat(9)).map(([bytes, margin]) => {
  const padding = Buffer.alloc(margin, 0xee);
  return new ByteSlice(Buffer.concat([padding, bytes, padding]), margin, margin + bytes.length);
});

function expectSameAsSdk(key, maxBytes, events) {
  const ours = new AmqpBatch(key, maxBytes);
  const theirs = sdkBatch(key, maxBytes);
  for (const [slice, eventFields] of events) {
    expect(ours.tryAdd(slice, { system: eventFields, properties: eventFields.properties })).toBe(
      theirs.tryAdd({ ...eventFields, body: slice.bytes }),
    );
  }
  if (theirs.count === 0) return;
  expect(ours.bytes).toBe(theirs.sizeInBytes);
  expect(ours.writeTo(Buffer.alloc(ours.bytes + 9, 0xdd)).toString('hex')).toBe(
    theirs._generateMessage().toString('hex'),
  );
}

test('takes the events that the SDK takes, and writes the same bytes', () => {
  const key = fc.option(text(128), { nil: undefined });
  const events = fc.array(fc.tuple(body, fc.oneof(fields, fc.constant({}))), { minLength: 1 });
  fc.assert(fc.property(key, fc.integer({ min: 1, max: 8000 }), events, expectSameAsSdk), { numRuns: 300 });
});

test.each([undefined, 'k', 'é'.repeat(128)])('agrees at every length where a size field widens, with key %#', (key) => {
  for (let length = 0; length <= 260; length++) {
    const events = [[new ByteSlice(Buffer.alloc(length, length)), {}]];
    const exact = new AmqpBatch(key, 0).bytesWith(events[0][0], { system: {} });
    expectSameAsSdk(key, exact, events);
    expectSameAsSdk(key, exact - 1, events);
  }
});
