// What an event keeps on its way from one hub to another. Types are judged on the stored bytes, as rhea writes them.
import { join } from 'node:path';
import rhea from 'rhea';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import * as rxhub from '../../../src/index.js';
import { startLocalHub } from '../../../src/testing/index.js';
import { rxhubInProcess } from '../../cli/in-process.js';
import { collect, range, recordingLogger } from '../../helpers/pipeline.js';
import { temporaryFolder } from '../../helpers/process.js';
import { recordTelemetry } from '../../telemetry/recording.js';

const { fromEventHubs, handle, mapValue, sendBatches, splitRecords, storeAndForward, toEventHubs, toFile } = rxhub;
const { types } = rhea;

async function start(events, partitions = 1) {
  const hub = await startLocalHub({ hubs: { in: 1, out: partitions } });
  onTestFinished(() => hub.close());
  hub.publish('in', events);
  const logger = recordingLogger();
  const common = { connectionString: hub.connectionString, logger };
  const source = (options) => fromEventHubs({ ...common, eventHub: 'in', stopWhenCaughtUp: true, ...options });
  const sink = (options) => toEventHubs({ ...common, eventHub: 'out', ...options });
  const relay = async (options, ...steps) => {
    await collect(source().pipe(...steps, sendBatches(sink(options))));
    return hub.events('out');
  };
  return { hub, logger, source, sink, relay };
}

describe('every AMQP type', () => {
  const wide = Buffer.from('08dda27ea1cfcc01', 'hex');
  const properties = {
    null: types.Null(),
    boolean: types.True(),
    ubyte: types.Ubyte(65),
    ushort: types.Ushort(2),
    uint: types.Uint(3),
    ulong: types.Ulong(Buffer.alloc(8, 0xff)),
    byte: types.Byte(-1),
    short: types.Short(2),
    int: types.Int(3),
    smallLong: types.SmallLong(4),
    long: types.Long(wide),
    float: types.Float(0.1),
    wholeDouble: types.Double(2),
    notANumber: types.Double(Number.NaN),
    decimal: types.Decimal64(wide),
    character: types.CharUTF32(0x20ac),
    timestamp: types.wrap_timestamp(1e12),
    uuid: types.Uuid(Buffer.alloc(16, 7)),
    binary: types.wrap_binary(Buffer.of(0, 255)),
    string: types.wrap_string('é'),
    symbol: types.wrap_symbol('s'),
    list: types.wrap_list([types.Short(1), 'a']),
    map: types.wrap_map({ a: types.Float(1) }),
    array: types.wrap_array([1, 2], types.Short.typecode),
    offset: types.described(types.wrap_symbol('com.microsoft:datetime-offset'), types.Long(wide)),
  };
  const event = {
    body: 'x',
    properties,
    messageId: types.Uuid(Buffer.alloc(16, 9)),
    correlationId: types.wrap_binary(Buffer.alloc(16, 1)),
    contentType: 'text/plain',
  };

  function expectKept(hub) {
    const decode = vi.spyOn(rhea.message, 'decode');
    onTestFinished(() => decode.mockRestore());
    expect(hub.events('in').length + hub.events('out').length).toBe(2);
    // From the properties section on: what comes before it is the hub's own.
    const [given, stored] = decode.mock.calls.map(([bytes]) => bytes.toString('hex', bytes.indexOf('005373', 'hex')));
    expect(stored).toBe(given);
  }

  test.each([
    ['by default', {}],
    [
      'through callbacks',
      {
        properties: (_, { origin }) => ({ ...origin.properties }),
        messageId: (_, { origin }) => origin.systemProperties.messageId,
      },
    ],
  ])('survives a relay, %s', async (_how, options) => {
    const { hub, relay } = await start([event]);
    await relay(options);
    expectKept(hub);
  });

  test('survives the disk queue, and a restart', async () => {
    const { hub, logger, source, sink } = await start([event]);
    const options = { path: temporaryFolder(), logger };
    const restore = hub.faults.throttle();
    await collect(source().pipe(sendBatches(storeAndForward(sink(), options))));
    expect(hub.count('out')).toBe(0);
    restore();
    await collect(rxhub.fromValues([]).pipe(sendBatches(storeAndForward(sink(), options))));
    expectKept(hub);
  });

  test('survives a dead letter and its replay', async () => {
    const { hub, source } = await start([event]);
    const path = join(temporaryFolder(), 'dead.ndjson');
    await collect(source({ deadLetter: toFile(path) }).pipe(handle((delivery) => delivery.reject('no'))));
    await rxhubInProcess(['replay', path, '--event-hub', 'out', '--connection-string', hub.connectionString]);
    expectKept(hub);
  });
});

const fields = {
  partitionKey: 'k',
  properties: { a: '1', b: '2' },
  contentType: 'application/json',
  messageId: 'm',
  correlationId: 'c',
};
const bare = {
  partitionKey: undefined,
  properties: {},
  contentType: undefined,
  messageId: undefined,
  correlationId: undefined,
};
const part = { ...bare, partitionKey: 'k', properties: fields.properties };

test.each([
  ['an event keeps all that it came with', {}, [], fields],
  ['so does one that a split leaves as it is', {}, [splitRecords(['lines'])], fields],
  ['a part keeps the key and the properties', {}, [splitRecords()], part],
  ['so does an edit', {}, [mapValue((record) => record.json().length)], part],
  ['and a body that the sink encodes anew', { compression: 'gzip' }, [], part],
  [
    'fixed fields go over them',
    { properties: { b: 3n, c: 4 }, messageId: 'n' },
    [],
    { ...fields, properties: { a: '1', b: 3, c: 4 }, messageId: 'n' },
  ],
  [
    'a callback gives them all',
    { properties: () => ({ c: 4 }), messageId: () => undefined },
    [],
    { ...fields, properties: { c: 4 }, messageId: undefined },
  ],
  ['inherit chooses', { inherit: ['key', 'messageId'] }, [], { ...bare, partitionKey: 'k', messageId: 'm' }],
  ['or takes nothing', { inherit: false }, [], bare],
  [
    'but a key that was asked for',
    { inherit: false },
    [rxhub.groupByKey((_, { key }) => key)],
    { ...bare, partitionKey: 'k' },
  ],
])('%s', async (_case, options, steps, expected) => {
  const { relay } = await start([{ body: '[1]', ...fields }]);
  expect(await relay(options, ...steps)).toEqual([expect.objectContaining(expected)]);
});

test('a sink that a user has wrapped still sends each key by itself', async () => {
  const { hub, source, sink } = await start(['a', 'b'].map((partitionKey) => ({ body: 'x', partitionKey })));
  const { laneOf: _laneOf, ...wrapped } = sink();
  await collect(source().pipe(sendBatches(wrapped)));
  expect(hub.events('out').map(({ partitionKey }) => partitionKey)).toEqual(['a', 'b']);
});

test('a dead letter inherits nothing', async () => {
  const { hub, source, sink } = await start([{ body: 'x', ...fields }]);
  await collect(source({ deadLetter: sink() }).pipe(splitRecords()));
  expect(hub.events('out')).toEqual([expect.objectContaining(bare)]);
});

test.each([
  [undefined, 1],
  ['client', 0],
])(
  'with routing %s, many keys keep their order, and the cure for their cost is logged %i times',
  async (routing, warnings) => {
    const { relay, logger } = await start(
      range(900).map((n) => ({ body: n, partitionKey: `k${n % 300}` })),
      4,
    );
    const events = await relay({ routing });
    for (const key of range(300)) {
      const own = events.filter(({ body }) => Number(body) % 300 === key);
      expect(own.map(({ partitionId, body }) => [partitionId, Number(body)])).toEqual(
        [0, 300, 600].map((n) => [own[0].partitionId, key + n]),
      );
    }
    expect(logger.lines.filter(({ message }) => message.includes("routing: 'client'"))).toHaveLength(warnings);
  },
);

test('a traced send replaces the trace context that the event came with', async () => {
  const traceparent = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`;
  const { relay } = await start([{ body: 'x', properties: { traceparent, tracestate: 'v=1', a: '1' } }]);
  const [untraced] = await relay();
  recordTelemetry();
  const [, { properties }] = await relay();
  expect(untraced.properties).toEqual({ traceparent, tracestate: 'v=1', a: '1' });
  expect(properties).toEqual({
    a: '1',
    traceparent: expect.not.stringContaining('bbbb'),
    'Diagnostic-Id': properties.traceparent,
  });
});
