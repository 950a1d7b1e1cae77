import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { filter, fromEvent, isObservable, type Observable, takeUntil } from 'rxjs';
import { messageOf, RxhubError } from '../../support/errors.js';
import type { Announced } from './announced.js';
import type { Plan } from './job.js';
import type { Order } from './order.js';

export function isModule(file: string): boolean {
  return /\.[cm]?js$/i.test(file);
}

/** The plan for a module whose default export is a pipeline, or a function that makes one. */
export async function planModule(order: Order, announced: Announced, stop: AbortSignal): Promise<Plan> {
  const pipeline = await loadPipeline(order);
  const stopsWithNoSource = fromEvent(stop, 'abort').pipe(filter(() => announced.all.length === 0));
  return {
    name: order.file,
    run: pipeline.pipe(takeUntil(stopsWithNoSource)),
    events: announced.events,
    sources: () => announced.all.map(({ source }) => source),
    canResume: () => announced.all.every(({ isHub }) => isHub),
  };
}

async function loadPipeline({ file, worker, workers, dryRun }: Order): Promise<Observable<unknown>> {
  if (!existsSync(file)) throw new RxhubError('invalid-config', `${file} does not exist.`);
  let pipeline: unknown;
  try {
    const { default: exported } = await import(pathToFileURL(resolve(file)).href);
    pipeline = typeof exported === 'function' ? await exported({ worker, workers, dryRun }) : exported;
  } catch (cause) {
    throw new RxhubError('invalid-config', `${file} cannot be loaded: ${messageOf(cause)}`, { cause });
  }
  if (isObservable(pipeline)) return pipeline;
  throw new RxhubError('invalid-config', `The default export of ${file} is not a pipeline.`, {
    cure: 'Export the Observable that pipe(…) gives, or a function that returns it, and do not subscribe to it.',
  });
}
