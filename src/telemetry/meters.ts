import type { Attributes, Counter, Meter } from '@opentelemetry/api';
import type { LifecycleEvent } from '../engine/lifecycle.js';
import type { TracedJob, WindowReason } from '../engine/probe.js';
import type { States } from '../engine/state/states.js';
import type { PartitionSnapshot, Tally } from '../engine/status.js';
import type { Upstream } from '../engine/upstream.js';
import { isThrottling } from '../support/errors.js';
import { attributesOf, type Endpoint, ERROR_TYPE, errorType, operation, PARTITION_ID } from './conventions.js';
import { Gauges, type Instruments, type Observe } from './instruments.js';

type Lag = Pick<PartitionSnapshot, 'partitionId' | 'lagEvents' | 'lagMs' | 'checkpointAgeMs'>;

export interface Measured extends Pick<Upstream, 'budget' | 'tally' | 'queues'> {
  readonly states?: Pick<States, 'snapshot' | 'clockLagMs' | 'maxBytes'> | undefined;
  partitions(): readonly Lag[];
}

/** What has been added to the counters of each source's tally, which its runs share. */
const exported: WeakMap<Tally, Map<string, number>> = new WeakMap();

/**
 * One run's metrics. Records are counted in plain numbers on the hot path, and added to the counters only when those
 * are collected, all at one moment: so every export adds up.
 */
export class Meters {
  readonly #gauges: Gauges;
  readonly #instruments: Instruments;
  readonly #attributes: Attributes;
  readonly #windows: Map<WindowReason, number> = new Map();
  /** Partitions whose lag has been known. */
  readonly #measured: Set<string> = new Set();

  constructor(
    meter: Meter,
    private readonly run: Measured,
    endpoint: Endpoint,
    private readonly tags: Attributes,
  ) {
    this.#gauges = Gauges.of(meter);
    this.#instruments = this.#gauges.instruments;
    this.#attributes = { ...tags, ...attributesOf(endpoint) };
    this.#gauges.runs.add(this.#collect);
  }

  close(): void {
    this.#gauges.runs.delete(this.#collect);
    this.#addCounts();
  }

  processed(tookMs: number): void {
    const attributes = { ...this.#attributes, ...operation('process', 'process') };
    this.#instruments.processDuration.record(tookMs / 1000, attributes);
  }

  windowClosed(reason: WindowReason): void {
    this.#windows.set(reason, (this.#windows.get(reason) ?? 0) + 1);
  }

  note(event: LifecycleEvent): void {
    const { retries, throttles, stalls } = this.#instruments;
    if (event.type === 'stalled') stalls.add(1, { ...this.#attributes, 'rxhub.stall.cause': event.cause });
    if (event.type !== 'retrying') return;
    const { error } = event;
    const attributes = { ...this.#attributes, 'rxhub.operation': event.operation };
    retries.add(1, { ...attributes, [ERROR_TYPE]: errorType(error) });
    if (isThrottling(error)) throttles.add(1, attributes);
  }

  async send(destination: Attributes, job: TracedJob, count: number, work: Promise<void>): Promise<void> {
    const attributes = { ...this.tags, ...destination, ...operation('send', 'send') };
    await this.#timed(attributes, work, (outcome) => this.#instruments.sent.add(count, outcome));
    for (const fill of fillsOf(job)) this.#instruments.fill.record(fill, attributes);
  }

  checkpoint(name: string, work: Promise<void>): Promise<void> {
    return this.#timed({ ...this.#attributes, ...operation(name, 'settle') }, work);
  }

  async #timed(attributes: Attributes, work: Promise<void>, onEnd?: (outcome: Attributes) => void): Promise<void> {
    const start = performance.now();
    let outcome = attributes;
    try {
      await work;
    } catch (error) {
      outcome = { ...attributes, [ERROR_TYPE]: errorType(error) };
      throw error;
    } finally {
      this.#instruments.operationDuration.record((performance.now() - start) / 1000, outcome);
      onEnd?.(outcome);
    }
  }

  readonly #collect = (observe: Observe): void => {
    const { gauges } = this.#instruments;
    const { budget, queues } = this.run;
    this.#addCounts();
    observe(gauges.bufferUsage, budget.usedBytes, this.#attributes);
    observe(gauges.bufferLimit, budget.limitBytes, this.#attributes);
    this.#collectState(observe);
    for (const { bytes, destination } of queues) {
      observe(gauges.spoolSize, bytes, { ...this.tags, ...attributesOf(destination) });
    }
    for (const { partitionId, lagEvents, lagMs, checkpointAgeMs } of this.run.partitions()) {
      const attributes = { ...this.#attributes, [PARTITION_ID]: partitionId };
      if (lagEvents !== undefined) this.#measured.add(partitionId);
      // A series cannot be withdrawn, and zero would read as caught up.
      if (this.#measured.has(partitionId)) {
        observe(gauges.lagEvents, lagEvents ?? Number.NaN, attributes);
        observe(gauges.lagTime, (lagMs ?? Number.NaN) / 1000, attributes);
      }
      if (checkpointAgeMs !== undefined) observe(gauges.checkpointAge, checkpointAgeMs / 1000, attributes);
    }
  };

  #collectState(observe: Observe): void {
    const { gauges } = this.#instruments;
    const { states } = this.run;
    if (!states) return;
    const { clockLagMs } = states;
    observe(gauges.stateLimit, states.maxBytes, this.#attributes);
    if (clockLagMs !== undefined) observe(gauges.clockLag, clockLagMs / 1000, this.#attributes);
    for (const { name, keys, bytes, timers } of states.snapshot()) {
      const attributes = { ...this.#attributes, 'rxhub.step': name };
      observe(gauges.stateKeys, keys, attributes);
      observe(gauges.stateSize, bytes, attributes);
      observe(gauges.timers, timers, attributes);
    }
  }

  #addCounts(): void {
    const instruments = this.#instruments;
    const { tally } = this.run;
    const totals = exported.get(tally) ?? new Map();
    exported.set(tally, totals);
    const raise = (name: string, counter: Counter, total: number, extra?: Attributes): void => {
      counter.add(total - (totals.get(name) ?? 0), { ...this.#attributes, ...extra });
      totals.set(name, total);
    };
    const { counts } = tally;
    raise('events', instruments.consumed, counts.events, operation('process', 'process'));
    for (const name of ['made', 'delivered', 'rejected', 'abandoned', 'repaired', 'inFlight', 'bytesIn'] as const) {
      raise(name, instruments[name], counts[name]);
    }
    for (const [key, traffic] of tally.traffic) {
      for (const name of ['bytesOut', 'wireBytesOut'] as const) {
        raise(`${name} ${key}`, instruments[name], traffic[name], { 'rxhub.sink': traffic.destination.name });
      }
    }
    if (this.run.states) for (const name of ['late', 'behind'] as const) raise(name, instruments[name], tally[name]);
    for (const reason of ['filtered', 'empty', 'overflow'] as const) {
      raise(reason, instruments.dropped, tally.outcomes[reason], { 'rxhub.drop.reason': reason });
    }
    for (const [reason, count] of this.#windows) {
      instruments.windows.add(count, { ...this.#attributes, 'rxhub.window.close_reason': reason });
    }
    this.#windows.clear();
  }
}

/** A batch is as full as the nearer of its two limits says. The wire's byte limit counts where the sink tells it. */
function fillsOf({ records, limits, publications }: TracedJob): number[] {
  const bytes = (): number => records.reduce((sum, { size }) => sum + size, 0);
  const requests = publications.length > 0 ? publications : [{ events: records.length, bytes: bytes(), ...limits }];
  return requests.map(({ events, bytes, maxBytes }) =>
    Math.min(1, Math.max(events / limits.maxEvents, bytes / Math.min(maxBytes, limits.maxBytes))),
  );
}
