import { fork } from 'node:child_process';
import { once } from 'node:events';
import { PARTITION_IDS, PARTITIONS } from './records.mjs';

export const REPLICAS = 3;
export const CHECKPOINT_INTERVAL_MS = 1000;

const REPLICA = new URL('replica.mjs', import.meta.url);
const SOURCE = { checkpointIntervalMs: CHECKPOINT_INTERVAL_MS, stallTimeoutMs: 5000, drainTimeoutMs: 10_000 };

/** Keeps replicas running, as an orchestrator would, and remembers what they report. */
export class Fleet {
  /** By slot. */
  replicas = [];
  /** By name, in the order that they began. */
  tenures = new Map();
  /** The furthest checkpoint of each partition. */
  checkpoints = PARTITION_IDS.map(() => -1);
  /** What no fault excuses, such as a replica that ends by itself. */
  problems = [];
  #world;
  #plant;
  #scope;
  #trace;
  #isClosing = false;

  constructor(world, { plant, state, trace }) {
    this.#world = world;
    this.#plant = plant;
    this.#scope = state;
    this.#trace = trace;
  }

  start(slot) {
    const { source, ...rest } = this.#world.settingsOf(slot);
    const settings = { source: { ...source, ...SOURCE, stateScope: this.#scope }, ...rest, plant: this.#plant };
    const child = fork(REPLICA, { env: { ...process.env, CHAOS_REPLICA: JSON.stringify(settings) } });
    const replica = { slot, child, state: 'running', delivered: 0, flowedAt: 0, ended: once(child, 'close') };
    this.replicas[slot] = replica;
    child.on('message', (report) => this.#hear(replica, report));
    child.on('close', (code, signal) => {
      if (replica.state === 'killed' || this.#isClosing) return;
      const isExcused = replica.state === 'draining' && (code === 0 || replica.failure?.code === 'drain-timeout');
      if (!isExcused) this.problems.push(`Replica ${slot} ended with ${signal ?? code}. ${replica.failure?.message}`);
    });
  }

  /** Ends a replica with SIGKILL or SIGTERM, and starts another in its place. */
  async replace(replica, signal) {
    replica.state = signal === 'SIGKILL' ? 'killed' : 'draining';
    replica.child.kill(signal);
    await replica.ended;
    if (!this.#isClosing) this.start(replica.slot);
  }

  /** Those that have delivered records since `time`. */
  flowingSince(time) {
    return this.replicas.filter(({ state, flowedAt }) => state === 'running' && flowedAt > time);
  }

  /** Those that have partitions. */
  get readers() {
    return this.replicas.filter(({ owned }) => owned > 0);
  }

  /** All have joined, and the partitions are shared evenly, or in hub scope are all with one. */
  get isBalanced() {
    const { replicas, readers } = this;
    const count = this.#scope === 'hub' ? 1 : replicas.length;
    const hasAllJoined = replicas.every(({ state, owned }) => state === 'running' && owned !== undefined);
    return hasAllJoined && readers.length === count && readers.every(({ owned }) => owned === PARTITIONS / count);
  }

  async close() {
    this.#isClosing = true;
    for (const { child } of this.replicas) child.kill('SIGKILL');
    await Promise.all(this.replicas.map(({ ended }) => ended));
  }

  #hear(replica, report) {
    const { type, tenure, partition, sequenceNumber } = report;
    if (type === 'sample') return this.#sample(replica, report);
    if (type === 'failed') replica.failure = report;
    if (type === 'assigned') this.tenures.set(tenure, { partition });
    if (type !== 'checkpointed') return this.#trace(`replica ${replica.slot}: ${report.message}`);
    this.checkpoints[partition] = Math.max(this.checkpoints[partition], sequenceNumber);
  }

  #sample(replica, { counts, owned, at }) {
    if (counts.delivered > replica.delivered) replica.flowedAt = at;
    replica.delivered = counts.delivered;
    replica.owned = owned;
  }
}
