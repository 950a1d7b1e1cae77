import type {
  Delivery,
  Destination,
  Payload,
  Receipt,
  RecordOperator,
  SendContext,
  Sink,
  SpoolSink,
  TlsOptions,
} from 'rxhub';
import {
  batchWindow,
  flatMapValue,
  fromEventHubs,
  fromValues,
  handle,
  mapValue,
  sendBatches,
  splitRecords,
} from 'rxhub';
import { startTelemetry } from 'rxhub/otel';
import { type Faults, type HubStats, type LocalHub, type PublishOptions, startLocalHub, toMemory } from 'rxhub/testing';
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

export type InSignatures = [Destination, Faults, HubStats, PublishOptions, RecordOperator<Payload>, TlsOptions];
export type Promised = [Payload['bytes'], Payload['byteLength'], SpoolSink<Payload>['spooledBytes']];

type None<T extends never> = T;
export type Hidden = [
  None<keyof Payload & ('buffer' | 'start' | 'end')>,
  None<keyof SendContext & 'onPublish'>,
  None<keyof Sink & 'queues'>,
  None<keyof Delivery<Payload> & ('event' | 'inheritedLane')>,
];
