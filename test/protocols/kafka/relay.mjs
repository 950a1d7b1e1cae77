// Relays one hub to another until SIGTERM, in a process that a test can kill. Takes the options of both as JSON.
import '../../helpers/loopback-only.mjs';
import { fromEvent } from 'rxjs';
import { batchWindow, fromEventHubs, groupByKey, sendBatches, toEventHubs } from '../../../dist/index.js';

const { source, sink } = JSON.parse(process.env.RELAY_OPTIONS);

fromEventHubs({ ...source, startPosition: 'earliest', drainOn: fromEvent(process, 'SIGTERM') })
  .pipe(groupByKey('$.key'), batchWindow({ lingerMs: 10 }), sendBatches(toEventHubs(sink)))
  .subscribe();
