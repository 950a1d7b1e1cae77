// One replica: an ordinary pipeline, which tells its parent how it is doing.
import '../helpers/loopback-only.mjs';
import { filter, fromEvent, identity, mergeMap, NEVER, of, pipe } from 'rxjs';
import * as rxhub from '../../dist/index.js';
import { KEYS, partitionOf, toOutput, WINDOW_MS } from './records.mjs';

const SAMPLE_INTERVAL_MS = 50;
const VICTIM = 1000;

/** Bugs for the checker to find. */
const PLANTS = {
  loss: { step: rxhub.filterValue((record) => record.get('$.n') !== VICTIM) },
  disorder: { step: swapVictim() },
  stall: { step: filter(({ value }) => value.get('$.n') !== VICTIM) },
  repeats: { source: { checkpointIntervalMs: 8000, drainTimeoutMs: 1 } },
};

function swapVictim() {
  let held;
  return mergeMap((delivery) => {
    const n = delivery.value.get('$.n');
    if (n === VICTIM) held = delivery;
    return n === VICTIM ? NEVER : n === VICTIM + KEYS ? of(delivery, held) : of(delivery);
  });
}

const { source, sink, blobs, plant } = JSON.parse(process.env.CHAOS_REPLICA);
const logger = { debug() {}, info() {}, warn() {}, error() {} };
const tell = (report) => process.send({ ...report, at: Date.now() });
const tenures = new Map();
let tenureCount = 0;

const records = rxhub.fromEventHubs({
  ...source,
  ...Object.fromEntries(Object.entries(blobs).map(([option, where]) => [option, rxhub.blobCheckpoints(where)])),
  ...PLANTS[plant]?.source,
  startPosition: 'earliest',
  drainOn: fromEvent(process, 'SIGTERM'),
  logger,
});

records.events.subscribe(({ type, partitionId, position, message }) => {
  if (type === 'assigned') tenures.set(partitionId, `${process.pid}.${tenureCount++}`);
  const tenure = tenures.get(partitionId);
  tell({ type, tenure, partition: Number(partitionId), sequenceNumber: position?.sequenceNumber, message });
});

setInterval(() => {
  const { state, counts, partitions } = records.snapshot();
  tell({ type: 'sample', counts, owned: state === 'starting' ? undefined : partitions.length });
}, SAMPLE_INTERVAL_MS).unref();

// A replica that has drained must exit by itself, and an orphan must not live on.
process.on('disconnect', () => process.exit(1));
process.channel.unref();

const signed = (content, n) => toOutput(content, tenures.get(String(partitionOf(n))));

const relay = () => rxhub.mapValue((record) => signed(record.get('$.n'), record.get('$.n')));

const totalsByWindow = () =>
  pipe(
    rxhub.actor({
      name: 'totals',
      initial: () => 0,
      onRecord(before, record, { emit }) {
        const n = record.get('$.n');
        emit({ n, total: before + n });
        return before + n;
      },
    }),
    rxhub.timeWindow({
      name: 'windows',
      sizeMs: WINDOW_MS,
      initial: () => ({ first: null, totals: [] }),
      reduce: ({ first, totals }, { n, total }) => ({ first: first ?? n, totals: [...totals, total] }),
    }),
    rxhub.mapValue(({ key, start, value }, { origin }) =>
      signed({ id: origin.id, window: { key, start: start.getTime(), ...value } }, value.first),
    ),
  );

records
  .pipe(
    rxhub.splitRecords(['azure_records']),
    PLANTS[plant]?.step ?? identity,
    rxhub.groupByKey('$.key'),
    source.stateScope ? totalsByWindow() : relay(),
    rxhub.batchWindow(),
    rxhub.sendBatches(rxhub.toEventHubs({ ...sink, logger }), { timeoutMs: 3000 }),
  )
  .subscribe({
    error({ code, message }) {
      tell({ type: 'failed', code, message });
      process.exitCode = 1;
    },
  });
