// A service that has its own server, streams and shutdown, and takes orders from a hub as one more input.
import { once } from 'node:events';
import { open } from 'node:fs/promises';
import { createServer } from 'node:http';
import { fileCheckpoints, fromEventHubs, groupByKey, handle } from 'rxhub';
import { BehaviorSubject, fromEvent, lastValueFrom, merge, scan, tap } from 'rxjs';

const shutdown$ = merge(fromEvent(process, 'SIGINT'), fromEvent(process, 'SIGTERM'));
const booked$ = new BehaviorSubject(0);
const books = await open('orders.ndjson', 'a');

const orders = fromEventHubs({
  connectionString: process.env.RXHUB_CONNECTION_STRING,
  eventHub: 'orders',
  checkpoints: fileCheckpoints({ path: 'checkpoints.json' }),
  // Not takeUntil(shutdown$), which would abort the work in flight and leave it to be read again.
  drainOn: shutdown$,
  logger: console,
});

const server = createServer((_request, response) => {
  const { status, problems } = orders.health();
  response.writeHead(status === 'healthy' ? 200 : 503, { 'content-type': 'application/json' });
  response.end(JSON.stringify({ status, problems, booked: booked$.value }));
});
await once(server.listen(Number(process.env.PORT ?? 8080), '127.0.0.1'), 'listening');
console.log(`Listening on ${JSON.stringify(server.address())}`);

const bookings$ = orders.pipe(
  groupByKey('$.customer'),
  // One order at a time for each customer. The checkpoint passes an order only when this has resolved.
  handle(async ({ value }) => {
    await books.appendFile(`${value.text()}\n`);
    await books.datasync();
  }),
  // After the last step, any operator is safe.
  scan((count) => count + 1, 0),
  tap((count) => booked$.next(count)),
);

try {
  // It completes after the last checkpoint. Only then may what the handler uses be closed.
  await lastValueFrom(bookings$, { defaultValue: 0 });
  console.log(`Stopped after ${booked$.value} orders`);
} finally {
  server.close();
  await books.close();
}
