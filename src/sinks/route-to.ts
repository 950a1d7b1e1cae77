import { z } from 'zod';
import { refusePending, rejectForThrow } from '../engine/callbacks.js';
import { type Refusal, StandIn, settle } from '../engine/sending/batch.js';
import {
  type Destination,
  type Keyed,
  type LaneName,
  laneIn,
  nameOf,
  type OpenContext,
  type QueueStatus,
  type SendContext,
  type Sink,
  sinkSchema,
  UNNAMED_DESTINATION,
} from '../engine/sending/sink.js';
import type { Batch, Delivery } from '../engine/tracking/delivery.js';
import { RxhubError } from '../support/errors.js';
import { replaceable } from '../support/host.js';
import { callback, MAX_TIMER_MS, parseOptions } from '../support/options.js';
import { allOrGravest, closeAll, InnerSink } from './inner-sink.js';

/** `S` is what the sink takes. It is apart from `T`, or a sink that takes anything would leave `when` an `unknown`. */
export interface Route<T, S = T> {
  /** Asked once for each record. Without it, the route matches every record. */
  readonly when?: ((value: T, record: Pick<Delivery<T>, 'key' | 'origin'>) => boolean) | undefined;
  readonly sink: Sink<S> & Sink<NoInfer<T>>;
}

export interface RouteOptions {
  /** Whether a record goes to the `'first'` route that matches, which is the default, or to `'all'` that do. */
  readonly match?: 'first' | 'all' | undefined;
}

const OWNER = 'routeTo';
const ASYNC_CURE = 'Do async work in flatMapValue, and route on its result.';

/** The sends to the router are limited already. */
const NO_LIMITS = { timeoutMs: MAX_TIMER_MS, concurrency: Number.MAX_SAFE_INTEGER };

const schema = z.strictObject({
  routes: z.array(z.strictObject({ when: callback().optional(), sink: sinkSchema() })).min(1),
  match: z.enum(['first', 'all']).default('first'),
});

/**
 * A sink that passes each record to other sinks, by condition.
 *
 * A record is delivered when each of its sinks has it, and a retry goes only to those that do not. One that matches no
 * route, or makes a condition throw, is rejected. One that a sink rejects still goes to its other sinks, and is
 * rejected after that. Each key keeps its order in every sink, so a sink that is down holds up the keys that it shares
 * with the others.
 *
 * @example routeTo([{ when: (log) => log.get('$.level') === 'Error', sink: alerts }, { sink: archive }], { match: 'all' })
 */
export function routeTo<S, T = S>(routes: readonly Route<T, S>[], options: RouteOptions = {}): Sink<T> {
  return replaceable('routeTo', routerOf<S, T>, routes, options);
}

function routerOf<S, T>(routes: readonly Route<T, S>[], options: RouteOptions): Sink<T> {
  const { match } = parseOptions(OWNER, schema, { ...options, routes });
  const catchAll = routes.findIndex(({ when }) => when === undefined);
  if (match === 'first' && catchAll >= 0 && catchAll < routes.length - 1) {
    const problem = `routeTo: routes.${catchAll} has no condition, so none after it can match.`;
    const cure = "Put it last, or set match: 'all' to send a record to every route that matches.";
    throw new RxhubError('invalid-option', problem, { setting: `routes.${catchAll}.when`, cure });
  }
  return new Router([...routes], match);
}

/** A record's stand-in for each sink that it goes to. */
type Copies<T> = readonly (StandIn<T> | undefined)[];

class Router<T> implements Sink<T> {
  readonly destination: Destination;
  readonly queues: readonly QueueStatus[];
  /** Each once, though several routes may name it: two sends at a time would break its order. */
  readonly #sinks: readonly Sink<T>[];
  /** Those of an attempt that failed, kept for as long as the record is, so that a retry finds what is left to do. */
  readonly #copies = new WeakMap<Delivery<T>, Copies<T>>();
  #inner: readonly InnerSink<T>[] | undefined;
  /** The lanes of the last record in each sink, and ours for them. */
  #last: { readonly lanes: readonly LaneName[]; readonly name: LaneName } = { lanes: [], name: undefined };

  constructor(
    private readonly routes: readonly Route<T, unknown>[],
    private readonly match: 'first' | 'all',
  ) {
    this.#sinks = [...new Set(routes.map(({ sink }) => sink))];
    const names = this.#sinks.map(({ destination = UNNAMED_DESTINATION }) => destination.name);
    this.destination = { system: 'rxhub', name: names.join(', ') };
    this.queues = this.#sinks.flatMap(({ queues = [] }) => queues);
  }

  open(context: OpenContext): Promise<void> {
    return allOrGravest(this.#innerSinks(context).map((inner) => inner.open(context.signal)));
  }

  /** Records share a batch only if every sink would let them. */
  laneOf(key: string | undefined, record: Keyed = { key }): string | undefined {
    const { lanes } = this.#last;
    if (this.#sinks.every((sink, index) => laneIn(sink, record) === lanes[index])) return this.#last.name;
    const next = this.#sinks.map((sink) => laneIn(sink, record));
    this.#last = { lanes: next, name: next.every((lane) => lane === undefined) ? undefined : JSON.stringify(next) };
    return this.#last.name;
  }

  async send({ records }: Batch<T>, context: SendContext): Promise<void> {
    const copies = records.map((record) => this.#copies.get(record) ?? this.#route(record));
    // Only when it is needed, since a weak entry for every record costs more than to route it.
    const keep = (): void => records.forEach((record, index) => void this.#copies.set(record, copies[index] ?? []));
    context.signal.addEventListener('abort', keep);
    try {
      const sends = this.#innerSinks({}).map((inner, index) => {
        const pending = copies
          .map((each) => each[index])
          .filter((copy): copy is StandIn<T> => copy?.isSettled === false);
        return inner.send(pending, context);
      });
      await allOrGravest(sends);
    } catch (error) {
      keep();
      throw error;
    } finally {
      context.signal.removeEventListener('abort', keep);
    }
  }

  close(): Promise<void> {
    const all = this.#inner ?? [];
    this.#inner = undefined;
    return closeAll(all.map((inner) => inner.close()));
  }

  #innerSinks(role: Pick<OpenContext, 'isPrivate'>): readonly InnerSink<T>[] {
    this.#inner ??= this.#sinks.map((sink) => new InnerSink(sink, NO_LIMITS, role));
    return this.#inner;
  }

  #route(record: Delivery<T>): Copies<T> {
    const chosen = this.#choose(record);
    let firstRefusal: Refusal | undefined;
    const copyFor = (sink: Sink<T>): StandIn<T> =>
      new StandIn(record, {
        settled(refusal) {
          firstRefusal ??= refusal && { ...refusal, by: refusal.by ?? nameOf(sink) };
          if (copies.every((copy) => copy?.isSettled ?? true)) settle(record, firstRefusal);
        },
      });
    const copies = this.#sinks.map((sink) => (chosen.includes(sink) ? copyFor(sink) : undefined));
    return copies;
  }

  /** With none, the record is rejected. */
  #choose(record: Delivery<T>): Sink<T>[] {
    const chosen: Sink<T>[] = [];
    try {
      for (const { when, sink } of this.routes) {
        if (when && !refusePending(OWNER, when(record.value, record), ASYNC_CURE)) continue;
        chosen.push(sink);
        if (this.match === 'first') break;
      }
    } catch (error) {
      rejectForThrow(record, error, OWNER);
      return [];
    }
    if (chosen.length === 0) record.reject('No route matches it.', { by: OWNER });
    return chosen;
  }
}
