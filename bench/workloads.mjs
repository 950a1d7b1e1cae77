import { PEERS } from './peers.mjs';

const RUN = { protocol: 'amqp', partitions: 4 };
const SPLIT = { ...RUN, perMessage: 50, keys: 8 };
const KAFKA = { protocol: 'kafka' };

const FRANZ = { maxBatchSize: 10_000, fetchBytes: 4_000_000 };

/** What there is to relay. `tuning` has, for each peer, the cheapest of the settings that were tried. */
const INPUTS = {
  logs: {
    title: '1 KB logs',
    settings: { ...SPLIT, kind: 'logs', records: 100_000 },
    tuning: { go: { maxBatchSize: 50 }, js: { maxBatchSize: 25 }, franz: FRANZ },
  },
  'sign-ins': {
    title: '4 KB sign-ins',
    settings: { ...SPLIT, kind: 'sign-ins', records: 40_000 },
    tuning: { go: { maxBatchSize: 15 }, franz: { maxBatchSize: 2500, fetchBytes: 1_000_000 } },
  },
  audit: {
    title: 'Audit logs with JSON in strings',
    settings: { ...SPLIT, kind: 'audit', records: 40_000 },
    tuning: { go: { maxBatchSize: 20 }, franz: FRANZ },
  },
  iot: {
    title: '150 B IoT events, not split',
    settings: { ...RUN, kind: 'iot', records: 100_000 },
    tuning: { go: { maxBatchSize: 1500 }, franz: { maxBatchSize: 50_000, fetchBytes: 1_000_000 } },
  },
};
const LOGS = INPUTS.logs.settings;

const peer = (name, settings = {}) => ({ name, peer: name, title: PEERS[name].title, settings });
const variant = (name, title, settings) => ({ name, peer: 'rxhub', title: `rxhub, ${title}`, settings });

/** rxhub beside `peers`, which gives for each what it does differently. `how` ends the title. */
function relay(name, input, peers, { how, measure = 'steady', settings, variants = [], ...traits } = {}) {
  const { title, tuning, settings: common } = INPUTS[input];
  const rows = Object.entries(peers).map(([each, own]) => peer(each, { ...tuning[each], ...own }));
  const workload = { name, title: how ? `${title}, ${how}` : title, measure, ...traits };
  return { ...workload, settings: { ...common, ...settings }, rows: [peer('rxhub'), ...variants, ...rows] };
}

const ANYWHERE = { suitsAnyNamespace: true };
const OVER_TLS = { how: 'over TLS', settings: { tls: true } };
const OVER_KAFKA = { how: 'Kafka over TLS', settings: KAFKA };
/** Code that sees a record may keep it, so rxhub then reads into fresh buffers. */
const WITH_CALLBACK = variant('callback', 'with a callback', { hasCallback: true });
/** A peer that is many times slower gets shorter runs, each still a second or more. */
const SHORT = { records: 30_000 };

/**
 * `measure` is one of those in run-workload.mjs. Workloads that are not `isDefault` run only with --full or by name. One
 * that `suitsAnyNamespace` needs nothing of the local hub's: no fault, no shared clock, no chosen partition count.
 * Kafka comes last, so that its broker is not there for the others.
 */
export const WORKLOADS = [
  relay('logs', 'logs', { go: {}, java: {}, js: SHORT }, { ...ANYWHERE, isDefault: true }),
  relay('sign-ins', 'sign-ins', { go: {} }, { ...ANYWHERE, isDefault: true, variants: [WITH_CALLBACK] }),
  relay('audit', 'audit', { go: {} }, ANYWHERE),
  relay('iot', 'iot', { go: {} }, ANYWHERE),
  relay('tls-logs', 'logs', { go: {} }, OVER_TLS),
  relay('tls-sign-ins', 'sign-ins', { go: {} }, OVER_TLS),
  relay(
    'cold-logs',
    'logs',
    { go: {}, js: {} },
    {
      how: 'a whole process over 200,000',
      measure: 'cold',
      settings: { records: 200_000, isReread: true },
    },
  ),
  relay(
    'cold-sign-ins',
    'sign-ins',
    { go: {} },
    {
      how: 'a whole process over 900 MB',
      measure: 'cold',
      settings: { records: undefined, bytes: 900e6, isReread: true },
      isDefault: true,
    },
  ),
  relay(
    'keys',
    'logs',
    { go: { maxBatchSize: 200 } },
    {
      how: '10,000 keys, routed by the service',
      settings: { keys: 10_000, records: 20_000, warmUps: 2 },
      ...ANYWHERE,
    },
  ),
  relay(
    'client-keys',
    'logs',
    { buffered: { maxBatchSize: 100, records: 15_000 } },
    {
      how: '10,000 keys, routed by the client',
      settings: { keys: 10_000, routing: 'client' },
      ...ANYWHERE,
    },
  ),
  {
    name: 'paced',
    title: 'A steady 2,000 records/s',
    isDefault: true,
    measure: 'paced',
    settings: { ...LOGS, perSecond: 2000, seconds: 4, warmUpSeconds: 10, warmUpFactor: 3 },
    rows: ['logs', 'sign-ins'].flatMap((kind) =>
      ['rxhub', 'go'].map((name) => ({
        ...peer(name, { kind, ...INPUTS[kind].tuning[name] }),
        name: `${name}-${kind}`,
        title: `${PEERS[name].title}, ${INPUTS[kind].title}`,
      })),
    ),
  },
  relay(
    'latency',
    'logs',
    { go: {}, js: {} },
    {
      how: '2 to a message, at 1,000 records/s',
      measure: 'latency',
      settings: { perMessage: 2, records: 10_000, perSecond: 1000, seconds: 2 },
      isDefault: true,
    },
  ),
  {
    name: 'scaling',
    title: '1 KB logs, at ten times the size',
    measure: 'steady',
    settings: { ...LOGS, records: 50_000 },
    rows: [
      peer('rxhub'),
      variant('backlog', '10 × the backlog', { backlogFactor: 10 }),
      variant('partitions', '40 partitions', { partitions: 40 }),
      variant('keys', '80 keys', { keys: 80 }),
      variant('client', '1,000 keys, by the client', { keys: 1000, routing: 'client' }),
      variant('client-keys', '10,000 keys, by the client', { keys: 10_000, routing: 'client' }),
      variant('slow-confirms', '20 ms confirms', { confirmDelayMs: 20 }),
    ],
  },
  {
    name: 'tracing',
    title: '1 KB logs, every batch traced',
    measure: 'steady',
    // Spans end at a checkpoint and leave later still, so the CPU used between runs counts too.
    settings: { ...LOGS, countsGaps: true },
    rows: [
      peer('rxhub'),
      variant('traced', 'traced', { tracing: true, propagate: false }),
      variant('propagated', 'propagating', { tracing: true, propagate: true }),
    ],
  },
  {
    name: 'state',
    title: 'An actor and a timer for each of 1,000,000 keys, in files',
    measure: 'state',
    settings: { ...RUN, load: 'readings', pipeline: 'rxhub-state.mjs', keys: 1_000_000, changedKeys: 1000 },
    rows: [peer('rxhub')],
  },
  relay('kafka-logs', 'logs', { franz: {}, kafkajs: SHORT }, OVER_KAFKA),
  relay('kafka-sign-ins', 'sign-ins', { franz: {} }, OVER_KAFKA),
  relay('kafka-audit', 'audit', { franz: {} }, OVER_KAFKA),
  relay('kafka-iot', 'iot', { franz: {} }, { ...OVER_KAFKA, settings: { ...KAFKA, records: 400_000 } }),
  {
    name: 'windows',
    title: 'One-minute windows of 10,000 keys, Kafka over TLS',
    measure: 'steady',
    settings: {
      ...RUN,
      ...KAFKA,
      load: 'timed-readings',
      pipeline: 'rxhub-windows.mjs',
      timestampType: 'CreateTime',
      records: 240_000,
      keys: 10_000,
    },
    rows: [peer('rxhub', { warmUps: 4 }), peer('streams')],
  },
  {
    name: 'idle',
    title: 'Idle',
    measure: 'idle',
    settings: { ...LOGS, records: 200, warmUps: 1 },
    rows: [
      peer('rxhub'),
      peer('go', INPUTS.logs.tuning.go),
      variant('kafka', 'over Kafka', KAFKA),
      peer('franz', { ...INPUTS.logs.tuning.franz, ...KAFKA }),
    ],
  },
];
