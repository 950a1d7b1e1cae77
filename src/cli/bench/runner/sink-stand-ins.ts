// Our sinks do their usual work, but towards the stage. Any other is never opened.

import { setTimeout as sleep } from 'node:timers/promises';
import { ignoreElements, type OperatorFunction, pipe } from 'rxjs';
import { connectionShape } from '../../../azure/connection.js';
import { without } from '../../../config/values.js';
import { nameOf, type Publication, type Sink } from '../../../engine/sending/sink.js';
import type { Delivery } from '../../../engine/tracking/delivery.js';
import { discreetSink, isDiscreet } from '../../../engine/unseen.js';
import type { handle } from '../../../operators/handle.js';
import { kafkaSinkShape } from '../../../protocols/kafka/options.js';
import { type EncodingOptions, writingOptionsOf } from '../../../records/encodings/options.js';
import type { ToBlobsOptions } from '../../../sinks/blobs/options.js';
import type { ToElasticsearchOptions } from '../../../sinks/elasticsearch/to-elasticsearch.js';
import type { ToEventHubsOptions } from '../../../sinks/event-hubs/options.js';
import type { ToHttpOptions } from '../../../sinks/http/to-http.js';
import type { ToSplunkOptions } from '../../../sinks/http/to-splunk.js';
import type { Route, RouteOptions, routeTo } from '../../../sinks/route-to.js';
import type { ToLogAnalyticsOptions } from '../../../sinks/to-log-analytics.js';
import { toStdout } from '../../../sinks/to-stdout.js';
import { systemClock } from '../../../support/clock.js';
import { RxhubError } from '../../../support/errors.js';
import { MAX_SEND_BYTES, OUTPUT_HUB } from '../setup.js';
import { hubNameOf, NO_KAFKA, type Surroundings } from './surroundings.js';

type Make<Options> = (options: Options) => Sink;

/** The options, of any sink, that say where it is or how it signs in. */
const ACCESS = { ...connectionShape, url: 0, token: 0, apiKey: 0, username: 0, password: 0, logger: 0 };
const UNSET = 'unset';
const MANY_KEYS = 32;

export class SinkStandIns {
  /** What may be given in the place of each sink. A sink is safe only if it was made here. */
  readonly #safe: WeakMap<Sink, Sink> = new WeakMap();
  #sends: number = 0;

  constructor(private readonly around: Surroundings) {}

  readonly sink = (_make: unknown, given: Sink): Sink => {
    const known = this.#safe.get(given);
    if (known) return known;
    const what = given.destination ? `Your ${nameOf(given)}` : 'A sink of your own';
    this.around.notes.add(`${what} is not called: a stand-in confirms its records, so its own work is not measured.`);
    const standIn = this.#vouch({ destination: given.destination, send: this.#answer });
    this.#safe.set(given, standIn);
    return standIn;
  };

  readonly routeTo = (make: typeof routeTo, routes: readonly Route<unknown>[], options: RouteOptions): Sink => {
    // The router is made twice, since it must check the routes as they were given.
    make(routes, options);
    const safe = routes.map((route) => ({ ...route, sink: this.sink(make, route.sink) }));
    return this.#vouch(make(safe, options));
  };

  readonly storeAndForward = (make: unknown, sink: Sink): Sink => {
    this.around.notes.add('Disk queues are left out: records go straight to the sink behind each.');
    return Object.assign(this.sink(make, sink), { spooledBytes: 0 });
  };

  readonly handle = (
    make: typeof handle,
    ...[work, options]: Parameters<typeof handle>
  ): OperatorFunction<never, unknown> => {
    if (this.around.runsHandle) return make(work, options);
    this.around.notes.add(
      'The function in handle() is not called, so it is not measured. To call it, give --run-handle.',
    );
    // The steps below would not know what to make of the stand-in's results.
    return pipe(make(this.#answer, options), ignoreElements());
  };

  readonly toEventHubs = (make: Make<ToEventHubsOptions>, options: ToEventHubsOptions): Sink => {
    const { connectionString, logger, notes, partitions, sent } = this.around;
    const { protocol, maxBytes, partitionId } = options;
    if (protocol === 'kafka') notes.add(NO_KAFKA);
    const sink = make({
      ...without(options, { ...ACCESS, ...kafkaSinkShape }),
      // Kafka packs by partition, as this does.
      ...(protocol === 'kafka' && { protocol: 'amqp', routing: 'client' }),
      ...(maxBytes && { maxBytes: Math.min(maxBytes, MAX_SEND_BYTES) }),
      ...(partitionId !== undefined && { partitionId: Number(partitionId) % partitions }),
      connectionString,
      eventHub: OUTPUT_HUB,
      logger,
    });
    const name = hubNameOf(options, 'hub');
    const count = ({ events, bytes }: Publication): void => {
      const before = sent.get(name) ?? { events: 0, bytes: 0 };
      sent.set(name, { events: before.events + events, bytes: before.bytes + bytes });
    };
    const lanes: Set<unknown> = new Set();
    const noteLane = (record: Delivery<unknown>): void => {
      // Routed by the client, there is a lane for each partition. Else there is one for each key.
      this.around.hasManyKeys ||= lanes.add(sink.laneOf?.(record.key, record)).size > partitions + MANY_KEYS;
    };
    const standIn = this.#vouch({
      ...sink,
      destination: { system: 'eventhubs', name },
      send: (batch, context) =>
        sink.send(batch, {
          ...context,
          onPublish(publication) {
            count(publication);
            if (batch.records[0]) noteLane(batch.records[0]);
            context.onPublish?.(publication);
          },
        }),
    });
    return isDiscreet(sink) ? discreetSink(standIn) : standIn;
  };

  /** The runner's standard output leads nowhere. */
  readonly toStdout = (make: Make<EncodingOptions>, options: EncodingOptions): Sink => this.#vouch(make(options));

  readonly toFile = (_make: unknown, path: string | undefined = UNSET, options: EncodingOptions): Sink =>
    this.#vouch({ ...toStdout(writingOptionsOf(path, options)), destination: { system: 'file', name: path } });

  readonly toBlobs = (_make: unknown, { encoding, charset, compression = 'gzip', csv }: ToBlobsOptions): Sink => {
    this.around.notes.add('Batches for blobs are encoded and compressed, but not sorted into folders or uploaded.');
    const sink = toStdout({ encoding, charset, compression, csv });
    const send: Sink['send'] = (batch, context) => this.#answer().then(() => sink.send(batch, context));
    return this.#vouch({ ...sink, destination: { system: 'azure_blob_storage', name: 'blobs' }, send });
  };

  readonly toHttp = (make: Make<ToHttpOptions>, options: ToHttpOptions): Sink => {
    // Only a header that is made from a record costs anything, and the others may be secrets.
    const headers = Object.entries(options.headers ?? {}).filter(([, value]) => String(value).includes('{'));
    return this.#overHttp('http', make, { ...options, headers: Object.fromEntries(headers) }, {});
  };

  readonly toSplunk = (make: Make<ToSplunkOptions>, options: ToSplunkOptions): Sink =>
    this.#overHttp('splunk', make, options, { token: UNSET, acknowledge: false, acknowledgeTimeoutMs: undefined });

  readonly toElasticsearch = (make: Make<ToElasticsearchOptions>, options: ToElasticsearchOptions): Sink =>
    this.#overHttp('elasticsearch', make, options, { index: options.index ?? UNSET });

  readonly toLogAnalytics = (make: Make<ToLogAnalyticsOptions>, options: ToLogAnalyticsOptions): Sink => {
    const token = { token: UNSET, expiresOnTimestamp: systemClock.wallTime() + 86_400_000 };
    const own = { ruleId: `dcr-${'0'.repeat(32)}`, stream: 'Custom-Bench', audience: undefined };
    return this.#overHttp('logAnalytics', make, options, { ...own, credential: { getToken: async () => token } });
  };

  #overHttp<Options extends object>(name: string, make: Make<Options>, given: Options, own: Partial<Options>): Sink {
    const { url, logger } = this.around;
    const sink = make({ ...without(given, ACCESS), ...own, url, logger } as Options);
    return this.#vouch({ ...sink, destination: { system: name, name } });
  }

  #vouch(sink: Sink): Sink {
    this.#safe.set(sink, sink);
    return sink;
  }

  /** As the stage would. */
  readonly #answer = async (): Promise<void> => {
    const { confirmDelayMs, throttleEvery } = this.around;
    if (throttleEvery && ++this.#sends % throttleEvery === 0) {
      throw new RxhubError('server-busy', 'The stand-in is busy.', { kind: 'throttled' });
    }
    if (confirmDelayMs > 0) await sleep(confirmDelayMs);
  };
}
