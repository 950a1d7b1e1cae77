import { randomUUID } from 'node:crypto';
import { availableParallelism, constants } from 'node:os';
import type { Command } from 'commander';
import { fromEvent } from 'rxjs';
import { type LoadedConfig, loadConfig } from '../config/load.js';
import { MAX_WORKERS } from '../config/schema.js';
import { requireNothingStranded, requireWritableState, workersForQueues } from '../config/state-folder.js';
import { isRetryable } from '../support/errors.js';
import type { Logger } from '../support/logger.js';
import { addMonitorFlags, type MonitorFlags, startMonitor } from './monitor/monitor.js';
import { type Controls, isModule, type Order } from './run/order.js';
import { Replica } from './run/replica.js';
import { addRerunFlags, announceRerun, inRerunTerms, type RerunFlags, rerunInterrupted, rerunOf } from './run/rerun.js';
import { announceDryRun, noTotals, printOutputs, requireNothingQueued, summaryOf } from './run/totals.js';
import { runWorkers } from './run/workers.js';
import { between, nameAndValue, usageError } from './support/flag-values.js';
import { untilPrinted } from './support/terminal.js';

interface Flags extends MonitorFlags, RerunFlags {
  readonly untilCaughtUp?: true;
  readonly dryRun?: true;
  readonly workers?: number;
  readonly capWorkers?: true;
  readonly input?: Record<string, string>;
}

export function define(command: Command): void {
  const workerCount = between(1, MAX_WORKERS, `Expected 1 to ${MAX_WORKERS}.`);
  command
    .argument('<file>', "YAML, ours or another product's; or a .js, .mjs or .cjs module")
    .option('--until-caught-up', 'stop where each hub ended as the run began')
    .option('--dry-run', 'read and process, but send nothing and move no checkpoint')
    .option('--workers <count>', 'run on this many threads; needs blob checkpoints or Kafka (default: 1)', workerCount)
    .option('--cap-workers', 'start no more workers than there are cores')
    .option('--input <name=value>', 'an input of a Kestra flow; may be repeated', nameAndValue);
  addMonitorFlags(addRerunFlags(command)).action((file: string, flags: Flags) => untilPrinted(run(file, flags)));
}

async function run(file: string, { from, to, consumerGroup, ...flags }: Flags): Promise<void> {
  // With no listener, a SIGHUP that comes before the pipelines are built would end the process.
  process.on('SIGHUP', () => {});
  const rerun = rerunOf({ from, to, consumerGroup });
  const { untilCaughtUp = false, dryRun = false, input: inputs, workers: _workers, capWorkers, ...monitoring } = flags;
  if (isModule(file) && inputs) throw usageError('A module takes no --input.');
  // These take no partitions, so each worker would read them all.
  const isAlone = dryRun || rerun !== undefined;
  const asked = isAlone ? 1 : flags.workers;
  const loaded = isModule(file) ? undefined : await loadConfig(file, { inputs, workers: asked });
  const config = loaded?.config;
  const most = (capWorkers ?? config?.capWorkers) ? availableParallelism() : MAX_WORKERS;
  const wanted = Math.min(asked ?? config?.workers ?? 1, most);
  const workers = loaded && !isAlone ? Math.max(wanted, await workersForQueues(loaded)) : wanted;
  const monitorFlags = { ...monitoring, logLevel: monitoring.logLevel ?? config?.logLevel };
  const order: Order = {
    file,
    inputs,
    untilCaughtUp,
    dryRun,
    rerun,
    workers,
    worker: 1,
    runId: randomUUID(),
    monitorFlags,
  };

  const replica = workers === 1 ? new Replica(order, loaded) : undefined;
  const { logger, announce, close } = await startMonitor(monitorFlags, () => replica?.readings() ?? []);
  try {
    for (const warning of loaded?.warnings ?? []) logger.warn({ type: 'config' }, warning);
    if (workers > wanted) {
      const message = `Starting ${workers} workers, not ${wanted}, since worker ${workers} has records in a disk queue.`;
      logger.warn({ type: 'config' }, message);
    }
    if (rerun) announceRerun(rerun, logger);
    if (dryRun) announceDryRun(logger);
    else if (loaded) await requireSoundState(loaded, logger);
    const controls = listenToSignals(logger);
    const totals = noTotals();
    const running = replica ? replica.run(controls, logger, totals) : runWorkers(order, controls, logger, totals);
    await running.finally(() => announce(...summaryOf(totals)));
    if (rerun && controls.stop.aborted) throw rerunInterrupted();
    if (untilCaughtUp || !controls.stop.aborted) requireNothingQueued(totals);
    if (dryRun) announceDryRun(logger, totals);
    else if (config) printOutputs(config, totals);
  } catch (error) {
    throw rerun ? inRerunTerms(error) : error;
  } finally {
    await close();
  }
}

async function requireSoundState(loaded: LoadedConfig, logger: Logger): Promise<void> {
  // A full disk is waited out by whatever writes to it, and a queue may have to drain to free it.
  await requireWritableState(loaded).catch((error: unknown) => isRetryable(error, false) || Promise.reject(error));
  await requireNothingStranded(loaded, logger);
}

function listenToSignals(logger: Logger): Controls {
  const stop = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT'] as const) {
    process.on(signal, () => {
      if (stop.signal.aborted) process.exit(128 + constants.signals[signal]);
      logger.info({ type: 'stopping', signal }, 'Finishing what is under way. A second signal stops at once.');
      stop.abort();
    });
  }
  return { stop: stop.signal, reloads: fromEvent(process, 'SIGHUP') };
}
