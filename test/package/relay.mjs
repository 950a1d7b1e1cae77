// A hub-to-hub relay that imports nothing but rxhub. Takes the options of its connection as JSON.
import { batchWindow, fromEventHubs, groupByKey, sendBatches, splitRecords, toEventHubs } from 'rxhub';

const connection = JSON.parse(process.argv[2]);

fromEventHubs({ ...connection, eventHub: 'in' })
  .pipe(
    splitRecords(['azure_records']),
    groupByKey('$.resourceId'),
    batchWindow({ lingerMs: 1 }),
    sendBatches(toEventHubs({ ...connection, eventHub: 'out' })),
  )
  .subscribe();
