// Publishes an Observable to a hub, in batches, with each device's readings in order.
import { batchWindow, fromValues, groupByKey, sendBatches, toEventHubs } from 'rxhub';
import { interval, lastValueFrom, map, reduce, take } from 'rxjs';

const readings$ = interval(5).pipe(
  map((tick) => ({ device: `kiln-${tick % 3}`, tick, celsius: 900 + (tick % 7) })),
  take(60),
);

const hub = toEventHubs({
  connectionString: process.env.RXHUB_CONNECTION_STRING,
  eventHub: 'readings',
  contentType: 'application/json',
});

const sent = await lastValueFrom(
  // An Observable cannot be slowed. If the hub falls a whole budget behind, this errors; onOverflow: 'drop' sheds load.
  fromValues(readings$, { maxBufferBytes: 16 * 2 ** 20 }).pipe(
    groupByKey((reading) => reading.device),
    batchWindow({ lingerMs: 50 }),
    sendBatches(hub),
    reduce((sum, receipt) => sum + receipt.count, 0),
  ),
);
console.log(`The hub has confirmed ${sent} readings`);
