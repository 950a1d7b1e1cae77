import {
  batchWindow,
  blobCheckpoints,
  filterValue,
  fromEventHubs,
  groupByKey,
  sendBatches,
  splitRecords,
  toEventHubs,
} from 'rxhub';
import { fromEvent } from 'rxjs';

const [connectionString = '', storage = ''] = process.argv.slice(2);

fromEventHubs({
  connectionString, // or namespace, with a credential or a service principal
  eventHub: 'insights-logs',
  startPosition: 'earliest', // only where no checkpoint exists; default 'latest'
  checkpoints: blobCheckpoints({ connectionString: storage, container: 'checkpoints' }),
  maxBufferBytes: 128 * 2 ** 20, // the default
  drainOn: fromEvent(process, 'SIGTERM'), // or stopWhenCaughtUp: true, or stopAfterEvents
})
  .pipe(
    splitRecords(['azure_records']),
    filterValue((record) => record.get('$.category') !== 'AppServiceHTTPLogs'),
    groupByKey('$.resourceId'),
    batchWindow({ maxEvents: 1000, lingerMs: 100 }), // and maxBytes; the sink enforces the wire's limit
    sendBatches(toEventHubs({ connectionString, eventHub: 'processed' }), { timeoutMs: 30_000 }),
  )
  .subscribe((receipt) => console.log(receipt.count)); // completes after the last checkpoint
