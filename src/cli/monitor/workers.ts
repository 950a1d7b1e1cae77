import { BroadcastChannel } from 'node:worker_threads';
import type { Reading } from './reading.js';
import type { Samples } from './scrape.js';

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
      else this.#latest.set(message.worker, { ...message, heardAt: performance.now() });
    };
  }

  readings(): (readonly Reading[])[] {
    return [...this.#latest].map(([worker, { readings, heardAt }]) => {
      if (performance.now() - heardAt < SILENCE_MS) return readings;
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
