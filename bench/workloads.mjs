import { PEERS } from './peers.mjs';

const LOGS = { protocol: 'amqp', partitions: 4, records: 50_000, recordBytes: 1000, perMessage: 50, keys: 8 };
const KAFKA = { ...LOGS, protocol: 'kafka' };
const IDLE = { records: 200, maxWarmUps: 1 };

const peer = (name, settings = {}) => ({ name, peer: name, title: PEERS[name].title, settings });
const variant = (name, title, settings) => ({ name, peer: 'rxhub', title: `rxhub, ${title}`, settings });

/**
 * The rows of a workload take turns. `measure` names the method of Contender that makes one round. Those that are
 * `extra` run only with --full or by name. Kafka comes last, so that its broker is not there for the others.
 */
export const WORKLOADS = [
  {
    name: 'logs',
    title: '1 KB records, 50 to a message, 8 keys',
    measure: 'backlog',
    settings: LOGS,
    rows: [peer('rxhub'), peer('js'), peer('java'), peer('python', { records: 10_000, maxWarmUps: 1 }), peer('tcp')],
  },
  {
    name: 'keys',
    title: '1 KB records, 10,000 keys, routed by the service',
    measure: 'backlog',
    settings: { ...LOGS, keys: 10_000, records: 40_000, maxWarmUps: 2 },
    rows: [peer('rxhub'), peer('js')],
  },
  {
    name: 'client-keys',
    title: '1 KB records, 10,000 keys, routed by the client',
    measure: 'backlog',
    settings: { ...LOGS, keys: 10_000, routing: 'client' },
    rows: [peer('rxhub'), peer('buffered', { records: 20_000, maxWarmUps: 3 })],
  },
  {
    name: 'small',
    title: '200 B events, no splitting',
    measure: 'backlog',
    settings: { protocol: 'amqp', partitions: 4, records: 50_000, recordBytes: 200 },
    rows: [peer('rxhub'), peer('js')],
  },
  {
    name: 'scaling',
    title: '1 KB records, 8 keys, in harder conditions',
    extra: true,
    measure: 'backlog',
    settings: { ...LOGS, records: 30_000 },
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
    extra: true,
    measure: 'latency',
    settings: { ...LOGS, records: 5000, perSecond: 1000, maxWarmUps: 2 },
    rows: [peer('rxhub'), peer('js'), peer('java'), peer('python')],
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
    name: 'kafka',
    title: '1 KB records, 8 keys, Kafka to Kafka',
    measure: 'backlog',
    settings: KAFKA,
    rows: [peer('rxhub'), peer('kafkajs')],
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
