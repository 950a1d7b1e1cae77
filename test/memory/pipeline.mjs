// Relays one case to its end. Prints "stalled" when the source says so, and last of all its counts and its peak.
import '../helpers/loopback-only.mjs';
import { join } from 'node:path';
import {
  actor,
  batchWindow,
  fileCheckpoints,
  filterValue,
  fromEventHubs,
  groupByKey,
  handle,
  sendBatches,
  splitRecords,
  toEventHubs,
} from 'rxhub';
import { identity, lastValueFrom, merge, pipe } from 'rxjs';
import { sharedBudget } from '../../dist/sources/shared-budget.js';
import { CASES, hubsOf, MB } from './cases.mjs';

const [name, budgetMb, folder, input, output] = process.argv.slice(2);
const { partitions, events, delivered, split = true, keep, sinkIsLocal, stuckPartition, stateMb } = CASES[name];
const PATIENT = { timeoutMs: 600_000 };

const hubs = hubsOf(CASES[name]);
const budget = hubs.length > 1 ? sharedBudget({ maxBufferBytes: budgetMb * MB }) : undefined;
const sources = hubs.map((eventHub) =>
  fromEventHubs({
    connectionString: input,
    eventHub,
    budget,
    startPosition: 'earliest',
    maxBufferBytes: budgetMb * MB,
    ...(stateMb && {
      maxStateBytes: stateMb * MB,
      checkpoints: fileCheckpoints({ path: join(folder, 'checkpoints') }),
    }),
    stopAfterEvents: events,
    stallTimeoutMs: 4000,
    drainTimeoutMs: 600_000,
    logger: { debug() {}, info() {}, warn() {}, error: (_, message) => console.error(message) },
  }),
);
merge(...sources.map(({ events }) => events)).subscribe(
  ({ type, cause }) => type === 'stalled' && cause !== 'link' && console.log('stalled'),
);

function handleAllBut(partitionId) {
  let othersLeft = (delivered / partitions) * (partitions - 1);
  let unstick;
  const unstuck = new Promise((resolve) => {
    unstick = resolve;
  });
  return pipe(
    groupByKey((_, { origin }) => origin.partitionId),
    batchWindow(),
    handle(async (batch) => {
      if (batch.key === partitionId) return unstuck;
      othersLeft -= batch.count;
      if (othersLeft === 0) unstick();
    }, PATIENT),
  );
}

const countByKey = () =>
  actor({
    name: 'count',
    initial: () => ({ count: 0 }),
    onRecord({ count }, _record, { time, setTimer }) {
      setTimer('forget', time + 3_600_000);
      return { count: count + 1 };
    },
    onTimer: (_state, _name, { stop }) => stop(),
  });

// With a key for each record, a hub would take a million sends.
const sink = sinkIsLocal
  ? { send: () => new Promise(setImmediate) }
  : toEventHubs({ connectionString: output, eventHub: 'out' });

await lastValueFrom(
  merge(...sources).pipe(
    split ? splitRecords(['azure_records']) : identity,
    keep ? filterValue((record) => record.get('$.key') === keep) : identity,
    stuckPartition
      ? handleAllBut(stuckPartition)
      : pipe(groupByKey('$.key'), stateMb ? countByKey() : identity, batchWindow(), sendBatches(sink, PATIENT)),
  ),
  { defaultValue: undefined },
);
const counts = sources.map((source) => source.snapshot().counts);
console.log(JSON.stringify({ counts, peakMb: Math.ceil(process.resourceUsage().maxRSS / 1024) }));
