import type { Observable } from 'rxjs';
import {
  batchWindow,
  filterValue,
  fromEventHubs,
  groupByKey,
  type Logger,
  memoryCheckpoints,
  type Payload,
  type Receipt,
  type Source,
  sendBatches,
  splitRecords,
  toEventHubs,
} from '../../index.js';
import { toMemory } from '../../testing/index.js';

export const INPUT = 'insights-logs';
export const OUTPUT = 'processed';

/** The heart of `relay`, for showing. */
export const LISTING: string = `fromEventHubs({ connectionString, eventHub: '${INPUT}' }).pipe(
  splitRecords(['azure_records']),
  filterValue((record) => record.get('$.level') !== 'Verbose'),
  groupByKey('$.resourceId'),
  batchWindow({ maxEvents: 1000, lingerMs: 50 }),
  sendBatches(toEventHubs({ connectionString, eventHub: '${OUTPUT}' })),
)`;

interface Relay {
  readonly source: Source<Payload>;
  readonly receipts: Observable<Receipt>;
}

/** It uses the public API alone, and drains after that many events. */
export function relay(connectionString: string, events: number, logger: Logger): Relay {
  const source = fromEventHubs({
    connectionString,
    eventHub: INPUT,
    stopAfterEvents: events,
    checkpoints: memoryCheckpoints(),
    checkpointIntervalMs: 250,
    deadLetter: toMemory(),
    logger,
  });
  const receipts = source.pipe(
    splitRecords(['azure_records']),
    filterValue((record) => record.get('$.level') !== 'Verbose'),
    groupByKey('$.resourceId'),
    batchWindow({ maxEvents: 1000, lingerMs: 50 }),
    sendBatches(toEventHubs({ connectionString, eventHub: OUTPUT, logger })),
  );
  return { source, receipts };
}
