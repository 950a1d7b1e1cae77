// Prints each device's average power for each minute, and says when a device has been silent for two more.
// Stop it at any moment, even with kill -9: no reading counts twice, and no alert is missed.
import { actor, fileCheckpoints, fromEventHubs, groupByKey, sendBatches, timeWindow, toFile, toStdout } from 'rxhub';
import { fromEvent, merge } from 'rxjs';

fromEventHubs({
  connectionString: process.env.RXHUB_CONNECTION_STRING,
  eventHub: 'readings', // each like {"deviceId":"kiln-1","watts":1200}
  checkpoints: fileCheckpoints({ path: 'checkpoints.json' }), // the state is kept beside it
  deadLetter: toFile('dead-letters.ndjson'),
  drainOn: merge(fromEvent(process, 'SIGINT'), fromEvent(process, 'SIGTERM')),
})
  .pipe(
    groupByKey('$.deviceId'),
    timeWindow({
      name: 'per-minute',
      sizeMs: 60_000,
      initial: () => ({ sum: 0, count: 0 }),
      reduce({ sum, count }, reading) {
        const watts = reading.get('$.watts');
        if (typeof watts !== 'number') throw new TypeError('A number is needed.'); // rejects this reading alone
        return { sum: sum + watts, count: count + 1 };
      },
    }),
    actor({
      name: 'silence',
      initial: () => ({ minutes: 0 }),
      onRecord(state, { start, end, value }, { key, emit, setTimer }) {
        state.minutes++;
        emit({ device: key, minute: start, averageWatts: value.sum / value.count });
        setTimer('quiet', end.getTime() + 120_000);
      },
      onTimer(state, _name, { key, emit, stop }) {
        emit({ device: key, silentAfterMinutes: state.minutes });
        stop();
      },
    }),
    sendBatches(toStdout()),
  )
  .subscribe();
