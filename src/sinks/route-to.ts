import { z } from 'zod';
import { refusePending, rejectForThrow } from '../engine/callbacks.js';
import {
  type Destination,
  type Keyed,
  laneIn,
  nameOf,
  type OpenContext,
  type QueueStatus,
  type SendContext,
  type Sink,
  sinkSchema,
  UNNAMED_DESTINATION,
} from '../engine/sending/sink.js';
import { SinkLease } from '../engine/sending/sink-lease.js';
import type { Batch, Delivery } from '../engine/tracking/delivery.js';
import { RxhubError } from '../support/errors.js';
import { callback, parseOptions } from '../support/options.js';
import { allOrGravest, closeAll, Leg, type Refusal, sendTo, settle } from './leg.js';

export interface Route<T> {
  /** Asked once for each record. Without it, the route matches every record. */
  readonly when?: ((value: T, record: Pick<Delivery<T>, 'key' | 'origin'>) => boolean) | undefined;
  readonly sink: Sink<T>;
}

export interface RouteOptions {
  /** Whether a record goes to the `'first'` route that matches, which is the default, or to `'all'` that do. */
  readonly match?: 'first' | 'all' | undefined;
}

const OWNER = 'routeTo';
const ASYNC_CURE = 'Do async work in flatMapValue, and route on its result.';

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
export function routeTo<T>(routes: readonly Route<T>[], options: RouteOptions = {}): Sink<T> {
  const { match } = parseOptions(OWNER, schema, { ...options, routes });
  const catchAll = routes.findIndex(({ when }) => when === undefined);
  if (match === 'first' && catchAll >= 0 && catchAll < routes.length - 1) {
    throw new RxhubError(
      'invalid-option',
      `routeTo: routes.${catchAll} has no condition, so none after it can match.`,
      {
        setting: `routes.${catchAll}.when`,
        cure: "Put it last, or set match: 'all' to send a record to every route that matches.",
      },
    );
  }
  return new Router([...routes], match);
}

class Router<T> implements Sink<T> {
  readonly destination: Destination;
  readonly queues: readonly QueueStatus[];
  /** Each once, though several routes may name it: two sends at a time would break its order. */
  readonly #sinks: readonly Sink<T>[];
  /** Kept for as long as the record is, so that a retry finds what is left to do. */
  readonly #legs = new WeakMap<Delivery<T>, readonly (Leg<T> | undefined)[]>();
  #leases: readonly SinkLease[] | undefined;

  constructor(
    private readonly routes: readonly Route<T>[],
    private readonly match: 'first' | 'all',
  ) {
    this.#sinks = [...new Set(routes.map(({ sink }) => sink))];
    const names = this.#sinks.map(({ destination = UNNAMED_DESTINATION }) => destination.name);
    this.destination = { system: 'rxhub', name: names.join(', ') };
    this.queues = this.#sinks.flatMap(({ queues = [] }) => queues);
  }

  open(context: OpenContext): Promise<void> {
    this.#leases ??= this.#sinks.map((sink) => new SinkLease(sink));
    return allOrGravest(this.#leases.map((lease) => lease.open(context.signal, context)));
  }

  /** Records share a batch only if every sink would let them. */
  laneOf(key: string | undefined, record: Keyed = { key }): string | undefined {
    const lanes = this.#sinks.map((sink) => laneIn(sink, record));
    return lanes.every((lane) => lane === undefined) ? undefined : JSON.stringify(lanes);
  }

  async send({ records }: Batch<T>, context: SendContext): Promise<void> {
    const legs = records.map((record) => this.#legs.get(record) ?? this.#route(record));
    const sends = this.#sinks.map(async (sink, index) => {
      const pending = legs.map((each) => each[index]).filter((leg): leg is Leg<T> => leg?.isSettled === false);
      const [first] = pending;
      if (!first) return;
      const lane = context.lane === undefined ? undefined : laneIn(sink, first);
      await sendTo(sink, pending, { ...context, lane });
    });
    await allOrGravest(sends);
  }

  close(): Promise<void> {
    const leases = this.#leases ?? [];
    this.#leases = undefined;
    return closeAll(leases.map((lease) => lease.release()));
  }

  /** Gives the record a leg for each sink that it goes to. */
  #route(record: Delivery<T>): readonly (Leg<T> | undefined)[] {
    const chosen = this.#choose(record);
    let firstRefusal: Refusal | undefined;
    const legTo = (sink: Sink<T>): Leg<T> =>
      new Leg(record, (refusal) => {
        firstRefusal ??= refusal && { ...refusal, by: refusal.by ?? nameOf(sink) };
        if (legs.every((leg) => leg?.isSettled ?? true)) settle(record, firstRefusal);
      });
    const legs = this.#sinks.map((sink) => (chosen.includes(sink) ? legTo(sink) : undefined));
    this.#legs.set(record, legs);
    return legs;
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
