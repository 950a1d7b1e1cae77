import { resolve } from 'node:path';
import { identity, map, type OperatorFunction, pipe } from 'rxjs';
import type { Receipt } from '../../engine/sending/sender.js';
import { discarding, type Sink, sinkSchema } from '../../engine/sending/sink.js';
import type { Delivery } from '../../engine/tracking/delivery.js';
import { batchWindow } from '../../operators/batch-window.js';
import { sendBatches } from '../../operators/send-batches.js';
import { labelled } from '../../operators/stage.js';
import { toBlobs } from '../../sinks/blobs/to-blobs.js';
import { toElasticsearch } from '../../sinks/elasticsearch/to-elasticsearch.js';
import { toEventHubs } from '../../sinks/event-hubs/to-event-hubs.js';
import { toHttp } from '../../sinks/http/to-http.js';
import { toSplunk } from '../../sinks/http/to-splunk.js';
import { storeAndForward } from '../../sinks/spool/store-and-forward.js';
import { toFile } from '../../sinks/to-file.js';
import { toLogAnalytics } from '../../sinks/to-log-analytics.js';
import { PAGER_PATIENCE_MS, toStdout } from '../../sinks/to-stdout.js';
import { messageOf, RxhubError } from '../../support/errors.js';
import { choices } from '../findings.js';
import { commonSinkShape, type DeadLetterConfig, type SinkConfig } from '../sink-schema.js';
import { without } from '../values.js';
import { fieldsFrom, takeBody } from './from-record.js';
import { queueFolder, type Site } from './site.js';
import { buildSteps, filterBy } from './steps.js';
import { isThreshold } from './thresholds.js';

export interface SinkReceipt extends Receipt {
  readonly sink: string;
}

/** A sink with the steps that lead into it. Several sources may share one. */
export type Branch = OperatorFunction<Delivery<unknown>, SinkReceipt>;

export function buildBranch(name: string, config: SinkConfig, site: Site): Branch | undefined {
  const path = ['sinks', name];
  const { when, steps, batchWindow: window, storeAndForward: spool, dryRun, concurrency, retry, propagate } = config;
  const timeoutMs = config.timeoutMs ?? (config.type === 'stdout' ? PAGER_PATIENCE_MS : undefined);
  const isSound = !site.findings.hasProblemWithin(path);
  const ownSteps = buildSteps(steps, [...path, 'steps'], site);
  let sink = isSound ? site.findings.attempt(path, () => buildSink(config, site)) : undefined;
  if (!sink) return undefined;
  if (spool) {
    sink = storeAndForward(sink, { ...spool, path: queueFolder(name, spool.path, site), logger: site.logger });
  }
  const hub = config.type === 'eventHubs' ? config : undefined;
  if (dryRun) sink = discarding(sink);
  const usual = usualWindow(config);
  const lastStep = labelled(`sink ${name}`, sendBatches(sink, { timeoutMs, concurrency, retry, propagate }));
  return pipe(
    when ? labelled(`when of sink ${name}`, filterBy(when, true, isThreshold(when, site.config))) : identity,
    ownSteps,
    hub?.fromRecord ? takeBody(hub.fromRecord, hub.encoding) : identity,
    window || usual ? pipe(batchWindow({ ...usual, ...window }), lastStep) : lastStep,
    map((receipt) => ({ ...receipt, sink: name })),
  );
}

/** The window that a destination has by default. A request is worth a short wait; the others take what is ready. */
function usualWindow(config: SinkConfig): SinkConfig['batchWindow'] {
  switch (config.type) {
    case 'file':
    case 'stdout':
    case 'module':
      return undefined;
    case 'eventHubs':
      // Its own caps must not be undercut by the window's defaults.
      return { maxEvents: config.maxEvents, maxBytes: config.maxBytes };
    case 'blobs':
      // Each batch is gzipped alone, and costs a request for each folder.
      return { maxEvents: 10_000, maxBytes: 4_000_000, lingerMs: 5000 };
    default:
      return { maxBytes: config.maxBytes };
  }
}

type Destination = SinkConfig | Exclude<DeadLetterConfig, { type: 'none' }>;

/** The settings of a sink that its destination has no option for. */
const NOT_OPTIONS = { ...commonSinkShape, type: true, fromRecord: true };

/** The destination alone, without the settings that every sink has. */
export function buildSink(config: Destination, site: Site): Sink {
  const { logger } = site;
  switch (config.type) {
    case 'eventHubs': {
      const options = without(config, NOT_OPTIONS);
      const fields = 'fromRecord' in config && config.fromRecord && fieldsFrom(config.fromRecord, options);
      return toEventHubs({ ...options, ...fields, logger });
    }
    case 'file': {
      const { path, ...options } = without(config, NOT_OPTIONS);
      return toFile(resolve(site.root, path), options);
    }
    case 'stdout':
      return toStdout(without(config, NOT_OPTIONS));
    case 'blobs':
      return toBlobs({ ...without(config, NOT_OPTIONS), logger });
    case 'http':
      return toHttp({ ...without(config, NOT_OPTIONS), logger });
    case 'splunk':
      return toSplunk({ ...without(config, NOT_OPTIONS), logger });
    case 'elasticsearch':
      return toElasticsearch({ ...without(config, NOT_OPTIONS), logger });
    case 'logAnalytics':
      return toLogAnalytics({ ...without(config, NOT_OPTIONS), logger });
    case 'module':
      return exportedSink(config.use, config.with, site);
  }
}

/** An export is a sink, or a function that makes one of the options under `with`. */
function exportedSink(name: string, options: unknown, { exports }: Site): Sink {
  const found = exports.get(name);
  if (!found) throw refusal('use', `no module exports ${name}.`, choices(name, [...exports.keys()]));
  if (typeof found !== 'function') {
    if (options === undefined) return found;
    throw refusal('with', `has no effect, since ${name} is a sink already.`, 'Export a function that makes one.');
  }
  let made: unknown;
  try {
    made = found(options);
  } catch (error) {
    throw refusal('use', `${name} could not make a sink (${messageOf(error)}).`, 'Check the options under with.');
  }
  const { data: sink } = sinkSchema().safeParse(made);
  if (sink) return sink;
  // If an async function failed, that would end the process before this is told.
  if (made instanceof Promise) made.catch(() => {});
  const cure = 'Export an object with send(batch), or a function that returns one at once. Connect in its open().';
  throw refusal('use', `${name} is not a sink.`, cure);
}

function refusal(setting: string, problem: string, cure: string): RxhubError {
  return new RxhubError('invalid-config', problem, { setting, cure });
}
