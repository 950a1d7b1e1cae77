import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { SpanKind, trace } from '@opentelemetry/api';
import { Subject } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  batchWindow,
  flatMapValue,
  fromValues,
  groupByKey,
  handle,
  RxhubError,
  routeTo,
  sendBatches,
  splitRecords,
} from '../../src/index.js';
import { hubSource } from '../../src/sources/hub-source.js';
import { fromEvents, toMemory } from '../../src/testing/index.js';
import { collect, gate, range, recordingLogger, watch } from '../helpers/pipeline.js';
import { until } from '../helpers/until.js';
import { envelope, startHub, traceparent } from './hub.js';
import { idOf, recordTelemetry, sampling } from './recording.js';

const stuck = () => new Promise(() => {});
/** A source seals its received batch whenever it has to wait. */
const batchesOfOne = (count) =>
  fromValues(
    (async function* () {
      for (const n of range(count)) yield await nextTurn().then(() => nextTurn(n));
    })(),
  );
const outcomes = (telemetry) =>
  telemetry.named('process').map(({ attributes }) => [attributes['rxhub.outcome'], attributes['rxhub.abandon_reason']]);

describe('no span stays open', () => {
  it('after a drain', async () => {
    const telemetry = recordTelemetry();
    const { hub, source, sink } = await startHub();
    const drainOn = new Subject();
    hub.publish('in', [envelope(1, 2)]);
    const records = source({ drainOn, checkpointIntervalMs: 600_000 });
    const run = watch(records.pipe(splitRecords(), batchWindow({ lingerMs: 600_000 }), sendBatches(sink())));
    await until(() => records.snapshot().counts.inFlight === 2);
    expect(telemetry.open.size).toBe(1);
    drainOn.next(0);
    await until(() => run.isComplete);
    expect(telemetry.open.size).toBe(0);
    expect(outcomes(telemetry)).toEqual([['checkpointed', undefined]]);
    expect(telemetry.named('window')[0].attributes['rxhub.window.close_reasons']).toEqual(['drain']);
  });

  it('after an abort in the middle of a send', async () => {
    const telemetry = recordTelemetry();
    const { hub, source } = await startHub();
    hub.publish('in', ['1']);
    const run = watch(source().pipe(sendBatches({ send: stuck })));
    await until(() => telemetry.open.size === 2);
    run.subscription.unsubscribe();
    await until(() => telemetry.open.size === 0);
    expect(outcomes(telemetry)).toEqual([['abandoned', 'unsubscribed']]);
  });

  it("after a failure, whose message is kept out of the spans since it is the user's", async () => {
    const telemetry = recordTelemetry();
    const sink = { send: () => Promise.reject(new TypeError('password=hunter2')) };
    await expect(collect(fromValues([1]).pipe(sendBatches(sink)))).rejects.toThrow('hunter2');
    expect(telemetry.open.size).toBe(0);
    expect(telemetry.named('send')[0].attributes['error.type']).toBe('TypeError');
    expect(outcomes(telemetry)[0][0]).toBe('abandoned');
    expect(JSON.stringify(telemetry.ended.map((span) => [span.attributes, span.status, span.events]))).not.toMatch(
      'hunter2',
    );
  });

  it('after a lost partition', async () => {
    const telemetry = recordTelemetry();
    const { hub, source } = await startHub();
    hub.publish('in', ['1']);
    const run = watch(source().pipe(batchWindow({ lingerMs: 600_000 })));
    await until(() => telemetry.open.size === 1);
    hub.faults.detachLinks({ only: 'readers', condition: 'amqp:link:stolen' });
    await until(() => telemetry.open.size === 0);
    expect(run.error).toBeUndefined();
    expect(outcomes(telemetry)).toEqual([['abandoned', 'partition lost']]);
  });
});

describe("the batch's span is active", () => {
  const activeId = () => trace.getActiveSpan()?.spanContext().spanId;
  const afterATimer = () => sleep(5).then(activeId);

  it('in flatMapValue, for calls that waited for a slot too', async () => {
    const telemetry = recordTelemetry();
    const sink = toMemory();
    await collect(batchesOfOne(3).pipe(flatMapValue(afterATimer, { concurrency: 1 }), sendBatches(sink)));
    expect(sink.values).toEqual(telemetry.named('process').map(idOf));
    expect(new Set(sink.values).size).toBe(3);
  });

  it('in handle, with no span for a record', async () => {
    const telemetry = recordTelemetry();
    const seen = await collect(batchesOfOne(3).pipe(handle(afterATimer, { concurrency: 1 })));
    expect(seen).toEqual(telemetry.ended.map(idOf));
  });

  it('in handle after a window, as the parent of a span that links to each batch', async () => {
    const telemetry = recordTelemetry();
    const seen = await collect(batchesOfOne(3).pipe(batchWindow({ lingerMs: 600_000 }), handle(afterATimer)));
    const [call] = telemetry.named('handle');
    const batches = telemetry.named('process').map(idOf);
    expect(batches).toHaveLength(3);
    expect(seen).toEqual([idOf(call)]);
    expect(call.parentSpanContext.spanId).toBe(batches[0]);
    expect(call.links.map(({ context }) => context.spanId)).toEqual(batches);
  });
});

describe('context on events', () => {
  it('is linked once for each producer, from either header, and passed over if malformed', async () => {
    const telemetry = recordTelemetry();
    const { hub, source } = await startHub();
    const all = [
      { traceparent: traceparent(0) },
      { traceparent: traceparent(0) },
      { 'Diagnostic-Id': traceparent(1) },
      { traceparent: 'nonsense', 'Diagnostic-Id': traceparent(2) },
      { traceparent: 7, 'Diagnostic-Id': '|legacy.1.' },
      { traceparent: traceparent(-1) },
    ];
    hub.publish(
      'in',
      all.map((properties) => ({ body: 1, properties })),
    );
    await collect(source({ stopWhenCaughtUp: true }).pipe(sendBatches(toMemory())));
    const linked = telemetry.named('process').map(({ links }) => links.map(({ context }) => Number(context.spanId)));
    expect(new Set(linked.flat())).toEqual(new Set([1, 2, 3]));
    for (const ids of linked) expect(new Set(ids).size).toBe(ids.length);
  });

  it("is written inside the hub's byte limit", async () => {
    const telemetry = recordTelemetry();
    const { hub, sink } = await startHub({ maxMessageBytes: 4096 });
    const events = [{ body: { records: range(200) } }];
    await collect(fromEvents(events).pipe(splitRecords(), batchWindow(), sendBatches(sink())));
    const [send] = telemetry.named('send');
    const header = `00-${send.spanContext().traceId}-${idOf(send)}-01`;
    expect(send.kind).toBe(SpanKind.PRODUCER);
    expect(hub.stats().rejectedSends).toBe(0);
    expect(hub.events('out').map(({ properties }) => properties)).toEqual(
      range(200).map(() => ({ traceparent: header, 'Diagnostic-Id': header })),
    );
  });

  it.each([
    ['with propagate: false', { propagate: false }, true, [SpanKind.CLIENT]],
    ['for a batch that is not sampled', {}, false, []],
  ])('is not written %s', async (_, options, isSampled, kinds) => {
    const telemetry = recordTelemetry({ sampler: sampling(() => isSampled) });
    const { hub, sink } = await startHub();
    await collect(fromEvents([{ body: 1 }]).pipe(sendBatches(sink(), options)));
    expect(hub.events('out').map(({ properties }) => properties)).toEqual([{}]);
    expect(telemetry.named('send').map(({ kind }) => kind)).toEqual(kinds);
  });

  it('is not written on a dead letter', async () => {
    const telemetry = recordTelemetry();
    const { hub, sink } = await startHub();
    const source = fromEvents([{ body: '{"records":[{"a":tru}]}' }], { deadLetter: sink(), logger: recordingLogger() });
    await collect(source.pipe(splitRecords(), sendBatches(toMemory(), { propagate: false })));
    expect(telemetry.named('send out')).toHaveLength(1);
    expect(hub.events('out').map(({ properties }) => properties)).toEqual([{}]);
  });
});

it("names a router's send after its sinks", async () => {
  const telemetry = recordTelemetry();
  const { sink } = await startHub();
  const router = routeTo([{ sink: sink() }, { sink: { async send() {} } }], { match: 'all' });
  await collect(fromValues([1]).pipe(sendBatches(router)));
  expect(telemetry.named('send').map(({ name }) => name)).toEqual(['send out, sink']);
});

/** One partition whose every received batch the test makes, and whose checkpoint writes it decides. */
async function scriptedPartition(save, pipe) {
  let listener;
  let next = 0;
  const range = { firstSequenceNumber: 0, last: { sequenceNumber: -1, offset: '-1' } };
  const transport = {
    client: {
      partitionRange: async () => range,
      openReceiver(_id, _cursor, given) {
        listener = given;
        return { request() {}, async close() {} };
      },
      async close() {},
    },
    group: {
      async join(group) {
        group.began(1);
        group.assigned('0');
      },
      async load() {},
      fence: async (id) => ({ checkpoint: undefined, commit: ({ position }) => save(id, position) }),
      async leave() {},
    },
  };
  const options = { startPosition: 'earliest', checkpointIntervalMs: 0, logger: recordingLogger() };
  const source = hubSource(
    { system: 'eventhubs', name: 'in', address: 'localhost', consumerGroup: '$Default' },
    options,
    async () => transport,
  );
  const run = watch(source.pipe(pipe));
  await until(() => listener);
  async function receive(allProperties = [{}]) {
    const event = (properties) => {
      const sequenceNumber = next++;
      const position = { sequenceNumber, offset: String(sequenceNumber), enqueuedTime: new Date() };
      return { ...position, hub: 'in', partitionId: '0', value: sequenceNumber, byteLength: 1, properties };
    };
    listener.events(allProperties.map(event));
    while (source.snapshot().counts.events < next) await nextTurn();
  }
  return { source, run, receive };
}

describe('checkpoints', () => {
  it('do not end a span while a batch before it, which was not sampled, holds them back', async () => {
    const telemetry = recordTelemetry({ sampler: sampling((n) => n === 2) });
    const saved = [];
    const { run, receive } = await scriptedPartition(
      async (_id, { sequenceNumber }) => saved.push(sequenceNumber),
      (source) => source,
    );
    for (const _ of range(3)) await receive();
    run.outputs[2].ack();
    run.outputs[0].ack();
    await until(() => saved.length === 1);
    await nextTurn();
    expect(outcomes(telemetry)).toEqual([]);
    run.outputs[1].ack();
    await until(() => telemetry.open.size === 0);
    expect([saved, outcomes(telemetry)]).toEqual([[0, 2], [['checkpointed', undefined]]]);
  });

  it('that fail show as failed writes, and at most 2,048 spans wait for them', async () => {
    const telemetry = recordTelemetry();
    const repaired = gate();
    let writes = 0;
    const save = async () => {
      if (++writes === 1) throw new RxhubError('storage-down', 'Down.', { kind: 'weather' });
      await repaired.opened;
    };
    const { run, receive } = await scriptedPartition(
      save,
      handle(() => {}),
    );
    for (const _ of range(2100)) await receive();
    await until(() => run.outputs.length === 2100 && writes === 2);
    expect(telemetry.open.size).toBe(2048);
    expect(telemetry.named('checkpoint').map(({ attributes }) => attributes['error.type'])).toEqual(['storage-down']);
    repaired.open();
    await until(() => telemetry.open.size === 0);
    expect(outcomes(telemetry).filter(([outcome]) => outcome === 'checkpointed')).toHaveLength(2048);
  });
});

describe('caps', () => {
  it('a batch links to at most 128 producers', async () => {
    const telemetry = recordTelemetry();
    const { receive } = await scriptedPartition(async () => {}, sendBatches(toMemory()));
    await receive(range(200).map((n) => ({ traceparent: traceparent(n) })));
    const batch = await until(() => telemetry.named('process')[0]);
    expect([batch.links.length, batch.droppedLinksCount]).toEqual([128, 0]);
  });

  it('a send links to at most 128 batches', async () => {
    const telemetry = recordTelemetry();
    const source = batchesOfOne(200);
    await collect(source.pipe(batchWindow({ lingerMs: 600_000 }), sendBatches(toMemory())));
    expect(telemetry.named('send').map((send) => [send.links.length, send.droppedLinksCount])).toEqual([[128, 0]]);
  });

  it('a thousand records make four spans, all tagged, and no key is on any', async () => {
    const telemetry = recordTelemetry();
    const records = range(1000).map(() => ({ user: 'ada' }));
    const source = fromEvents([{ body: { records } }], { tags: { team: 'logs' } });
    await collect(source.pipe(splitRecords(), groupByKey('$.user'), batchWindow(), sendBatches(toMemory())));
    expect(telemetry.ended.map(({ name }) => name).sort()).toEqual(['process test', 'send sink', 'split', 'window']);
    for (const { attributes } of telemetry.ended) {
      expect(attributes.team).toBe('logs');
      expect(Object.values(attributes)).not.toContain('ada');
    }
  });
});
