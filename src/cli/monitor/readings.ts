// How the sources are doing, gathered from every thread.
import { BroadcastChannel } from 'node:worker_threads';
import type { Source } from '../../engine/source.js';
import type { Counts, Health, SinkSnapshot, Snapshot, StepSnapshot } from '../../engine/status.js';
import { systemClock } from '../../support/clock.js';
import type { Samples } from './scrape.js';

export type Watched = Pick<Source<unknown>, 'snapshot' | 'health'>;

/** How one source is doing at one moment. */
export interface Reading extends Snapshot {
  readonly health: Health;
}

/** A source's stateful steps, taken together. */
export interface StateSummary extends StateFigures, Pick<Snapshot, 'clockLagMs'> {
  /** Other replicas have all the state, and this one waits to take over. */
  readonly isStandingBy: boolean;
}

type StateFigures = Omit<StepSnapshot, 'name'>;

const WORST_FIRST: readonly Health['status'][] = ['stopped', 'degraded', 'starting', 'draining', 'healthy'];

export function read(source: Watched): Reading {
  return { ...source.snapshot(), health: source.health() };
}

/** Undefined for a pipeline that keeps no state. */
export function summarizeState({ steps, clockLagMs, partitions, health }: Reading): StateSummary | undefined {
  if (steps.length === 0) return undefined;
  return { ...totalOf(steps), clockLagMs, isStandingBy: health.status === 'healthy' && partitions.length === 0 };
}

function totalOf(steps: readonly StepSnapshot[]): StateFigures {
  const total = (figure: keyof StateFigures): number => steps.reduce((sum, step) => sum + step[figure], 0);
  return { keys: total('keys'), bytes: total('bytes'), timers: total('timers'), late: total('late') };
}

/** Every thread runs the same pipelines, so its first source of a name is a replica of each other thread's first. */
export function mergeReplicas(threads: readonly (readonly Reading[])[]): Reading[] {
  const merged: Map<string, Reading> = new Map();
  for (const [key, reading] of threads.flatMap(keyed)) {
    const earlier = merged.get(key);
    merged.set(key, earlier ? merge(earlier, reading) : reading);
  }
  return [...merged.values()];
}

/** The keys tell apart sources that share a name, as two consumer groups of one hub do. */
export function keyed(readings: readonly Reading[]): [key: string, reading: Reading][] {
  return readings.map((reading, index) => {
    const namesakes = readings.slice(0, index).filter(({ name }) => name === reading.name);
    return [`${namesakes.length} ${reading.name}`, reading];
  });
}

function merge(a: Reading, b: Reading): Reading {
  const worse = WORST_FIRST.indexOf(a.health.status) <= WORST_FIRST.indexOf(b.health.status) ? a : b;
  const counts: Record<keyof Counts, number> = { ...a.counts };
  for (const name of Object.keys(counts) as (keyof Counts)[]) counts[name] += b.counts[name];
  return {
    ...worse,
    counts,
    sinks: mergeSinks([...a.sinks, ...b.sinks]),
    bufferedBytes: a.bufferedBytes + b.bufferedBytes,
    maxBufferBytes: a.maxBufferBytes + b.maxBufferBytes,
    partitions: [...a.partitions, ...b.partitions],
    steps: mergeSteps([...a.steps, ...b.steps]),
    clockLagMs: combine(a.clockLagMs, b.clockLagMs, Math.max),
    eventsBehindClock: combine(a.eventsBehindClock, b.eventsBehindClock, (one, other) => one + other),
    health: { status: worse.health.status, problems: [...new Set([...a.health.problems, ...b.health.problems])] },
  };
}

function mergeSinks(sinks: readonly SinkSnapshot[]): SinkSnapshot[] {
  return [...new Set(sinks.map(({ name }) => name))].map((name) => {
    const total = (figure: 'bytesOut' | 'wireBytesOut'): number =>
      sinks.reduce((sum, sink) => sum + (sink.name === name ? sink[figure] : 0), 0);
    return { name, bytesOut: total('bytesOut'), wireBytesOut: total('wireBytesOut') };
  });
}

function mergeSteps(steps: readonly StepSnapshot[]): StepSnapshot[] {
  const names = new Set(steps.map(({ name }) => name));
  return [...names].map((name) => ({ name, ...totalOf(steps.filter((step) => step.name === name)) }));
}

function combine(
  a: number | undefined,
  b: number | undefined,
  both: (a: number, b: number) => number,
): number | undefined {
  return a === undefined || b === undefined ? (a ?? b) : both(a, b);
}

export interface Status {
  readonly readings: readonly Reading[];
  readonly samples: Samples;
}

type Message = { readonly worker: number } & (Status | { readonly hasLeft: true });

/** It reaches only the threads of this process. */
const CHANNEL = 'rxhub:monitor';
const REPORT_MS = 500;
const SILENCE_MS = 5000;

/** Tells the main thread how this worker is doing, until the function that it returns is called. */
export function reportToMain(worker: number, status: () => Promise<Status>): () => void {
  const channel = new BroadcastChannel(CHANNEL).unref();
  let isOpen = true;
  const timer = setInterval(async () => {
    const message: Message = { worker, ...(await status()) };
    if (isOpen) channel.postMessage(message);
  }, REPORT_MS).unref();
  return () => {
    isOpen = false;
    clearInterval(timer);
    channel.postMessage({ worker, hasLeft: true } satisfies Message);
    channel.close();
  };
}

/** What the main thread last heard from each worker. A restarted one takes its predecessor's place. */
export class Workers {
  readonly #channel: BroadcastChannel = new BroadcastChannel(CHANNEL).unref();
  readonly #latest: Map<number, Status & { readonly heardAt: number }> = new Map();

  constructor() {
    this.#channel.onmessage = (event) => {
      const message = (event as MessageEvent).data as Message;
      if ('hasLeft' in message) this.#latest.delete(message.worker);
      else this.#latest.set(message.worker, { ...message, heardAt: systemClock.now() });
    };
  }

  readings(): (readonly Reading[])[] {
    return [...this.#latest].map(([worker, { readings, heardAt }]) => {
      if (systemClock.now() - heardAt < SILENCE_MS) return readings;
      const problems = [`Worker ${worker} is silent: it has died, or its thread is blocked.`];
      return readings.map((reading) => ({ ...reading, partitions: [], health: { status: 'degraded', problems } }));
    });
  }

  samples(): Map<number, Samples> {
    return new Map([...this.#latest].map(([worker, { samples }]) => [worker, samples]));
  }

  close(): void {
    this.#channel.close();
  }
}
