// The ways in which records reach a user's own async code. Each hands `store` the bytes of every record.
import { KEYS, KINDS, recordsIn } from '../steps/kinds.mjs';
import { libraryCase, loadRxhub, outputFor, recordsOf, textAt } from '../steps/library.mjs';

/** As many calls as a busy service has under way. */
const CALLERS = 1000;

const drain = (results) => results.forEach(() => {});
const toBytes = (value) => Buffer.from(JSON.stringify(value));
const sinkOf = (store) => ({ send: ({ values }) => store(values.map((value) => value.bytes ?? value)) });

/** With `isBatched`, both sides store lists. */
const WAYS = {
  handle: {
    isUnordered: true,
    ours: ({ handle }, records, store) => drain(records.pipe(handle(({ value }) => store([value.bytes])))),
  },
  'handle-keyed': {
    isUnordered: true,
    ours: ({ groupByKey, handle }, records, store, { key }) =>
      drain(
        records.pipe(
          groupByKey(key.path),
          handle(({ value }) => store([value.bytes])),
        ),
      ),
  },
  'handle-json': {
    isUnordered: true,
    ours: ({ handle }, records, store) => drain(records.pipe(handle(({ value }) => store([toBytes(value.json())])))),
  },
  batchWindow: {
    isUnordered: true,
    isBatched: true,
    ours: ({ batchWindow, handle }, records, store) => drain(records.pipe(batchWindow(), handle(sinkOf(store).send))),
  },
  sendBatches: {
    covers: ['fromValues'],
    isUnordered: true,
    isBatched: true,
    ours: ({ sendBatches }, records, store) => drain(records.pipe(sendBatches(sinkOf(store)))),
  },
  publisher: {
    events: 'single',
    isUnordered: true,
    async ours({ publisher }, _records, store, _kind, { buffer, bounds, count }) {
      const out = publisher(sinkOf(store), { lingerMs: 0 });
      let next = 0;
      const call = async () => {
        for (let index = next++; index < count; index = next++) {
          await out.send(buffer.subarray(bounds[index], bounds[index + 1]), { key: index % KEYS });
        }
      };
      await Promise.all(Array.from({ length: CALLERS }, call));
      await out.close();
    },
  },
};

export default Object.entries(WAYS).flatMap(([name, way]) =>
  Object.keys(KINDS).map((kind) => ({
    ...libraryCase(name, way, kind),
    against: 'parse, stringify, await',

    async ours({ events }, turn) {
      const { kept, store } = storeFor(turn);
      await way.ours(await loadRxhub(), await recordsOf(events, way, kind), store, KINDS[kind], events);
      return kept;
    },

    async baseline({ events }, turn) {
      const { kept, store } = storeFor(turn);
      const batchSize = way.isBatched ? 1000 : 1;
      let batch = [];
      for (let index = 0; index < events.count; index++) {
        for (const record of recordsIn(textAt(events, index))) {
          if (batch.push(toBytes(record)) < batchSize) continue;
          await store(batch);
          batch = [];
        }
      }
      await store(batch);
      return kept;
    },
  })),
);

function storeFor(turn) {
  const { kept, write } = outputFor(turn);
  const store = async (batch) => {
    for (const bytes of batch) write(bytes);
  };
  return { kept, store };
}
