import { PEERS } from './peers.mjs';

const RUN = { protocol: 'amqp', partitions: 4, records: 100_000 };
/** `maxBatchSize` is the JS SDK's. For each workload it is the cheapest of those tried. */
const LOGS = { ...RUN, recordBytes: 1000, perMessage: 50, keys: 8, maxBatchSize: 25 };
const KAFKA = { ...LOGS, protocol: 'kafka', perRequest: 16 };
const IDLE = { records: 200, maxWarmUps: 1, coolDown: true };

const peer = (name, settings = {}) => ({ name, peer: name, title: PEERS[name].title, settings });
const variant = (name, title, settings) => ({ name, peer: 'rxhub', title: `rxhub, ${title}`, settings });

/** Both sides of a comparison, as the rows NAME and NAME-parsed. */
const bothSides = (name, title, settings) => [
  variant(name, title, settings),
  { name: `${name}-parsed`, peer: 'rxhub', title: '  parse, edit, stringify', settings: { ...settings, parses: true } },
];

/**
 * The rows of a workload take turns. `measure` names the method of Contender that makes one round. Those that are
 * `extra` run only with --full or by name. One that `suitsAnyNamespace` needs nothing of the local hub's: no fault, no
 * shared clock, no chosen partition count. Kafka comes last, so that its broker is not there for the others.
 */
export const WORKLOADS = [
  {
    name: 'logs',
    title: '1 KB records, 50 to a message, 8 keys',
    suitsAnyNamespace: true,
    measure: 'backlog',
    settings: LOGS,
    rows: [peer('rxhub'), peer('js'), peer('java'), peer('python', { records: 10_000, maxWarmUps: 1 }), peer('tcp')],
  },
  {
    name: 'keys',
    title: '1 KB records, 10,000 keys, routed by the service',
    extra: true,
    suitsAnyNamespace: true,
    measure: 'backlog',
    settings: { ...LOGS, keys: 10_000, records: 40_000, maxBatchSize: 200, maxWarmUps: 2 },
    rows: [peer('rxhub'), peer('js')],
  },
  {
    name: 'client-keys',
    title: '1 KB records, 10,000 keys, routed by the client',
    extra: true,
    suitsAnyNamespace: true,
    measure: 'backlog',
    settings: { ...LOGS, keys: 10_000, routing: 'client' },
    rows: [peer('rxhub'), peer('buffered', { maxBatchSize: 100, maxWarmUps: 2 })],
  },
  {
    name: 'small',
    title: '200 B events, no splitting',
    extra: true,
    suitsAnyNamespace: true,
    measure: 'backlog',
    settings: { ...RUN, recordBytes: 200, maxBatchSize: 1000 },
    rows: [peer('rxhub'), peer('js')],
  },
  {
    name: 'scaling',
    title: '1 KB records, 8 keys, in harder conditions',
    extra: true,
    measure: 'backlog',
    settings: { ...LOGS, records: 50_000 },
    rows: [
      peer('rxhub'),
      variant('slow-confirms', '20 ms confirms', { confirmDelayMs: 20 }),
      variant('long-backlog', '10 × the backlog', { backlogFactor: 10 }),
      variant('wide', '32 partitions', { partitions: 32 }),
    ],
  },
  {
    name: 'tracing',
    title: '1 KB records, 8 keys, every batch traced',
    extra: true,
    measure: 'backlog',
    rounds: 9,
    // A shared machine changes speed within seconds, by more than tracing costs. So a round is several short turns each.
    laps: 6,
    // Spans end at a checkpoint and leave later still, so the CPU used between runs counts too.
    settings: { ...LOGS, countsGaps: true },
    rows: [
      peer('rxhub'),
      variant('traced', 'traced', { tracing: true, propagate: false }),
      variant('propagated', 'propagating', { tracing: true, propagate: true }),
    ],
  },
  {
    name: 'latency',
    title: 'Latency at 1,000 records/s',
    measure: 'latency',
    settings: { ...LOGS, records: 10_000, perSecond: 1000 },
    rows: [peer('rxhub'), peer('js'), peer('java'), peer('python', { maxWarmUps: 1 })],
  },
  {
    name: 'edits',
    title: '4 KB records, one field dropped and another set',
    measure: 'edits',
    rounds: 9,
    laps: 3,
    settings: { pipeline: 'edits.mjs', records: 2000, perMessage: 50 },
    rows: [
      ...bothSides('nested-calls', 'calls, nested field', { way: 'calls', field: 'nested' }),
      ...bothSides('nested-steps', 'steps, nested field', { way: 'steps', field: 'nested' }),
      ...bothSides('top-calls', 'calls, top field', { way: 'calls', field: 'top' }),
      ...bothSides('top-steps', 'steps, top field', { way: 'steps', field: 'top' }),
    ],
  },
  {
    name: 'idle',
    title: 'Idle over AMQP',
    extra: true,
    measure: 'idle',
    settings: { ...LOGS, ...IDLE },
    rows: [peer('rxhub'), peer('js'), peer('java'), peer('python')],
  },
  {
    name: 'state',
    title: 'An actor and a timer for each of 1,000,000 keys, in files',
    extra: true,
    measure: 'state',
    // The restart and the memory are to be those of a user's process, so V8 gets no flag.
    settings: {
      ...RUN,
      load: 'readings',
      pipeline: 'rxhub-state.mjs',
      keys: 1_000_000,
      changedKeys: 1000,
      coolDown: true,
    },
    rows: [peer('rxhub')],
  },
  {
    name: 'kafka',
    title: '1 KB records, 8 keys, Kafka to Kafka',
    extra: true,
    measure: 'backlog',
    settings: KAFKA,
    rows: [peer('rxhub'), peer('kafkajs')],
  },
  {
    name: 'windows',
    title: '150 B events, 10,000 keys, one-minute windows, Kafka to Kafka',
    extra: true,
    measure: 'backlog',
    settings: {
      ...RUN,
      protocol: 'kafka',
      load: 'timed-readings',
      pipeline: 'rxhub-windows.mjs',
      timestampType: 'CreateTime',
      perRequest: 1000,
      records: 480_000,
      recordBytes: 150,
      keys: 10_000,
      maxWarmUps: 5,
    },
    rows: [peer('rxhub'), variant('by-partition', 'partition scope', { stateScope: 'partition' }), peer('streams')],
  },
  {
    name: 'kafka-idle',
    title: 'Idle over Kafka',
    extra: true,
    measure: 'idle',
    settings: { ...KAFKA, ...IDLE },
    rows: [peer('rxhub'), peer('kafkajs')],
  },
];
