import { batchWindow, fromEventHubs, mapValue, type Receipt, sendBatches, splitRecords } from 'rxhub';
import { startTelemetry } from 'rxhub/otel';
import { type LocalHub, startLocalHub, toMemory } from 'rxhub/testing';
import type { Observable } from 'rxjs';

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
