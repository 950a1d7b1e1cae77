import {
  batchWindow,
  fileCheckpoints,
  filterValue,
  fromEventHubs,
  groupByKey,
  sendBatches,
  splitRecords,
  toEventHubs,
  toFile,
} from 'rxhub';
import { fromEvent, merge } from 'rxjs';

const connectionString = process.env.RXHUB_CONNECTION_STRING;

fromEventHubs({
  connectionString,
  eventHub: 'logs',
  checkpoints: fileCheckpoints({ path: 'checkpoints.json' }), // blobCheckpoints for several replicas
  deadLetter: toFile('dead-letters.ndjson'), // without it, a bad record halts the run
  drainOn: merge(fromEvent(process, 'SIGINT'), fromEvent(process, 'SIGTERM')),
})
  .pipe(
    splitRecords(['azure_records']),
    filterValue((record) => record.get('$.level') !== 'Verbose'),
    groupByKey('$.resourceId'),
    batchWindow({ maxEvents: 1000, lingerMs: 100 }),
    sendBatches(toEventHubs({ connectionString, eventHub: 'processed' })),
  )
  .subscribe((receipt) => console.log(`Sent ${receipt.count} for ${receipt.key}`));
