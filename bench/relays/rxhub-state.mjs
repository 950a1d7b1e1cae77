// An actor and a timer for each device, with the state in a file and every default.
import '../../test/helpers/loopback-only.mjs';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { actor, fileCheckpoints, fromEventHubs, groupByKey, handle } from 'rxhub';
import { fail, job, serve } from './control.mjs';

const SILENCE_MS = 24 * 3_600_000;
const POLL_MS = 20;

const delays = monitorEventLoopDelay({ resolution: 5 });
delays.enable();

let firstActor;
const source = fromEventHubs({
  connectionString: job.connectionString,
  eventHub: job.input,
  checkpoints: fileCheckpoints({ path: join(job.folder, 'checkpoints.json') }),
});
source
  .pipe(
    groupByKey('$.deviceId'),
    actor({
      name: 'silence',
      initial: () => ({ count: 0, watts: 0 }),
      onRecord({ count, watts }, reading, { key, time, setTimer }) {
        // A device numbers its readings, so state that missed one, or counted one twice, shows at the next.
        if (reading.get('$.sequence') !== count) fail(`${key} has counted ${count} readings before ${reading.text()}`);
        const state = { count: count + 1, watts: watts + reading.get('$.watts') };
        setTimer('silent', time + SILENCE_MS);
        firstActor ??= [key, state, { silent: time + SILENCE_MS }];
        return state;
      },
      onTimer: (_state, _name, { key, emit }) => emit(key),
    }),
    handle((key) => fail(`The timer of ${key} fired early.`)),
  )
  .subscribe({ error: fail });

/** A checkpoint follows the commit of its state. */
const committed = () =>
  source.snapshot().partitions.reduce((sum, { checkpoint }) => sum + (checkpoint?.sequenceNumber ?? -1) + 1, 0);

async function until(condition) {
  while (!condition()) await sleep(POLL_MS);
}

serve({
  'await-reading': () => until(() => firstActor),
  'await-commit': (events) => until(() => committed() === Number(events)),
  'actor-bytes': () => JSON.stringify(firstActor).length,
  timers: () => source.snapshot().steps[0].timers,
  'longest-pause-ns': () => delays.max,
});
