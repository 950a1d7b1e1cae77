// Relays a hub to a destination until it has caught up, or is killed.
import { lastValueFrom } from 'rxjs';
import { batchWindow, fileCheckpoints, fromEventHubs, sendBatches } from '../../dist/index.js';

const { connectionString, path, module, factory, options } = JSON.parse(process.argv[2]);
const sink = (await import(`../../dist/${module}`))[factory](options);
const source = fromEventHubs({
  connectionString,
  eventHub: 'in',
  startPosition: 'earliest',
  stopWhenCaughtUp: true,
  checkpoints: fileCheckpoints({ path }),
  checkpointIntervalMs: 10,
});
await lastValueFrom(source.pipe(batchWindow({ maxEvents: 20 }), sendBatches(sink, { concurrency: 1 })));
