import { statSync } from 'node:fs';
import type { Command } from 'commander';
import { fromEvent, merge, type Observable, type OperatorFunction, pipe, tap } from 'rxjs';
import type { Receipt } from '../../engine/sending/sender.js';
import type { Sink } from '../../engine/sending/sink.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import { batchWindow } from '../../operators/batch-window.js';
import { sendBatches } from '../../operators/send-batches.js';
import type { Payload } from '../../records/payload.js';
import type { ToEventHubsOptions } from '../../sinks/event-hubs/options.js';
import type { Input } from '../../sources/files/read-inputs.js';
import { counted } from '../../support/units.js';
import { addConnectionFlags, type ConnectionFlags, connectionOf } from './connection-flags.js';
import { FileJob, type InputFlags } from './file-job.js';
import { size, wholeNumber } from './flag-values.js';
import { drawProgress, say, terminalLogger } from './terminal.js';

export interface SendingFlags extends ConnectionFlags {
  readonly maxBatchEvents?: number;
  readonly maxBatchBytes?: number;
  readonly concurrency?: number;
  readonly maxAttempts: number;
}

export function addSendingFlags(command: Command): Command {
  return addConnectionFlags(command)
    .option('--max-batch-events <count>', 'the most events in one batch (default: 1000)', wholeNumber)
    .option('--max-batch-bytes <size>', "the most bytes in one batch (default: the hub's limit)", size)
    .option('--concurrency <count>', 'how many batches to send at once', wholeNumber)
    .option('--max-attempts <count>', 'how often to try a batch before giving up', wholeNumber, 10);
}

export function sinkOptionsOf(flags: SendingFlags): ToEventHubsOptions {
  const { maxBatchEvents: maxEvents, maxBatchBytes: maxBytes } = flags;
  return { ...connectionOf(flags), maxEvents, maxBytes, logger: terminalLogger };
}

type Sending<T> = OperatorFunction<Delivery<T>, Receipt>;

export function inBatchesTo<T>(sink: Sink<T>, flags: SendingFlags, defaultConcurrency?: number): Sending<T> {
  const { maxBatchEvents: maxEvents, concurrency = defaultConcurrency, maxAttempts } = flags;
  return pipe(batchWindow({ maxEvents }), sendBatches(sink, { concurrency, retry: { maxAttempts } }));
}

/** Runs a pipe from files to a hub. It prints what was sent, even if it fails or is interrupted halfway. */
export async function sendInputs(inputs: readonly Input[], flags: InputFlags, send: Sending<Payload>): Promise<void> {
  const sent = { events: 0, batches: 0 };
  let readBytes = 0;
  const measured = inputs.map((input) => ({
    ...input,
    async *open(signal: AbortSignal): AsyncGenerator<Buffer> {
      for await (const chunk of input.open(signal)) {
        readBytes += chunk.length;
        yield chunk;
      }
    },
  }));
  const job = new FileJob(measured, flags, { drainOn: interruptions() });
  const receipts = job.source.pipe(send);
  const totalBytes = totalBytesOf(inputs);
  const note = ({ count, requests }: Receipt): void => {
    sent.events += count;
    sent.batches += requests;
    // Reading runs ahead of sending.
    const { made, inFlight } = job.source.snapshot().counts;
    const fraction = totalBytes ? (readBytes / totalBytes) * (1 - inFlight / made) : undefined;
    drawProgress(fraction, counted(sent.events, 'event'));
  };
  try {
    await job.run(receipts.pipe(tap(note)));
  } finally {
    say(`Sent ${counted(sent.events, 'event')} in ${counted(sent.batches, 'batch', 'batches')}.`);
  }
}

function interruptions(): Observable<unknown> {
  return merge(fromEvent(process, 'SIGINT'), fromEvent(process, 'SIGTERM')).pipe(
    tap(() => {
      say('Interrupted: sending what has been read. Interrupt again to stop at once.');
      process.exitCode = 1;
    }),
  );
}

/** Undefined if any is a pipe. */
function totalBytesOf(inputs: readonly Input[]): number | undefined {
  const files = inputs.map(({ path }) => (path === undefined ? undefined : statSync(path)));
  return files.every((file) => file?.isFile()) ? files.reduce((sum, file) => sum + (file?.size ?? 0), 0) : undefined;
}
