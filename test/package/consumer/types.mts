import type {
  ActorContext,
  Delivery,
  Destination,
  Payload,
  Receipt,
  RecordContext,
  RecordOperator,
  SendContext,
  Sink,
  SpoolSink,
  TlsOptions,
  WindowResult,
} from 'rxhub';
import {
  actor,
  batchWindow,
  distinctValue,
  flatMapValue,
  fromEventHubs,
  fromValues,
  groupByKey,
  handle,
  mapValue,
  sendBatches,
  splitRecords,
  timeWindow,
} from 'rxhub';
import { startTelemetry } from 'rxhub/otel';
import {
  type Faults,
  type HubStats,
  type LocalHub,
  type PublishOptions,
  startLocalHub,
  testPipeline,
  toMemory,
} from 'rxhub/testing';
import { type Observable, of } from 'rxjs';

export const hub: Promise<LocalHub> = startLocalHub();
export const flushed: Promise<void> = startTelemetry().shutdown();

const lengths = fromEventHubs({ namespace: 'acme', eventHub: 'logs' }).pipe(
  splitRecords(['azure_records']),
  mapValue((record) => record.text().length),
  batchWindow(),
);
export const receipts: Observable<Receipt> = lengths.pipe(sendBatches(toMemory<number>()));

// Types that had decayed to `any` would let these through.
// @ts-expect-error: the records are numbers
lengths.subscribe(({ values }) => values[0]?.toUpperCase());
// @ts-expect-error: there is no such protocol
fromEventHubs({ namespace: 'acme', eventHub: 'logs', protocol: 'mqtt' });

const numbers = fromValues([1]);
const valuesOf = <T,>(_records: Observable<Delivery<T>>): T[] => [];
export const flattened: number[][] = [
  valuesOf(numbers.pipe(flatMapValue((n) => [n, undefined]))),
  valuesOf(numbers.pipe(flatMapValue((n) => new Set([n])))),
  valuesOf(numbers.pipe(flatMapValue(async (n) => of(n)))),
  valuesOf(
    numbers.pipe(flatMapValue(async (n, delivery) => (delivery.signal.aborted ? delivery.reject('late') : [n]))),
  ),
];
export const unflattened: string[] = valuesOf(numbers.pipe(flatMapValue((n) => String(n))));
// @ts-expect-error: the records are numbers
export const mistaken: string[] = valuesOf(numbers.pipe(flatMapValue(async (n) => [n])));
export const handled: Observable<number> = numbers.pipe(handle(async ({ value }) => of(value)));
export const observableSink: Sink<number> = { send: ({ count }) => of(count) };

const orders = fromValues([{ id: 'a', amount: 1 }]);
const totals = timeWindow({ name: 'w', sizeMs: 1, initial: () => 0, reduce: (sum, n: number) => sum + n });
export const windows: WindowResult<number>[][] = [
  valuesOf(numbers.pipe(totals)),
  valuesOf(
    orders.pipe(
      distinctValue({ name: 'once', by: ({ id }) => id, ttlMs: 1 }),
      timeWindow({ name: 'w', gapMs: 1, initial: () => 0, reduce: (sum, { amount }) => sum + amount, merge: Math.max }),
    ),
  ),
];
export const sizes: number[] = valuesOf(
  orders.pipe(
    timeWindow({ name: 'w', sizeMs: 1, initial: () => new Set<string>(), reduce: (ids, { id }) => void ids.add(id) }),
    mapValue(({ value }) => value.size),
  ),
);
// @ts-expect-error: the window's value is a number
orders.pipe(timeWindow({ name: 'w', sizeMs: 1, initial: () => 0, reduce: (_sum, { id }) => id }));

// The state's type comes from `initial`, the value's from the pipe, and the output's from a context or from its taker.
export const emitted: string[][] = [
  valuesOf(
    orders.pipe(
      actor({
        name: 'a',
        initial: () => ({ sum: 0 }),
        async onRecord(state, { amount }, { emit }: RecordContext<string>) {
          state.sum += amount;
          emit(state.sum.toFixed());
        },
      }),
    ),
  ),
  valuesOf(
    orders.pipe(
      actor({
        name: 'a',
        initial: (key) => key.length,
        onRecord: (sum, { amount }) => sum + amount,
        onTimer: (sum, _name, { emit }: ActorContext<string>) => emit(sum.toFixed()),
        migrate: Number,
      }),
    ),
  ),
];
export const named: RecordOperator<Payload, string> = actor({
  name: 'a',
  initial: () => 0,
  onRecord(count, record, { emit }) {
    emit(record.text());
    // @ts-expect-error: it emits text
    emit(count);
  },
});
// @ts-expect-error: the state is a number
orders.pipe(actor({ name: 'a', initial: () => 0, onRecord: (_sum, { id }) => id }));
// @ts-expect-error: an order has no price
orders.pipe(actor({ name: 'a', initial: () => 0, onRecord: (sum, { price }) => sum + price }));
export const asked: number | undefined = orders.state<number>('a').get('key');

const driven = testPipeline((source) => source.pipe(groupByKey('$.id'), named));
export const outputs: Promise<string[]>[] = [
  driven.send({ body: {} }),
  testPipeline((source) => source.pipe(named, batchWindow())).advanceBy(1),
];
export const sent: Promise<Receipt[]> = testPipeline((source) => source.pipe(named, sendBatches(toMemory()))).restart();
// @ts-expect-error: the outputs are text
export const misread: Promise<number[]> = driven.advanceTo(new Date());

export type InSignatures = [Destination, Faults, HubStats, PublishOptions, RecordOperator<Payload>, TlsOptions];
export type Promised = [Payload['bytes'], Payload['byteLength'], SpoolSink<Payload>['spooledBytes']];

type None<T extends never> = T;
export type Hidden = [
  None<keyof Payload & ('buffer' | 'start' | 'end')>,
  None<keyof SendContext & 'onPublish'>,
  None<keyof Sink & 'queues'>,
  None<keyof Delivery<Payload> & ('event' | 'inheritedLane')>,
];
