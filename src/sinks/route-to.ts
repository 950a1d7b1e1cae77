import { z } from 'zod';
import { batchOf } from '../core/batch.js';
import type { Batch, Delivery } from '../core/delivery.js';
import { RxhubError } from '../core/errors.js';
import { callback, parseOptions } from '../core/options.js';
import { type Destination, type SendContext, type Sink, sinkSchema, UNNAMED_DESTINATION } from '../core/sink.js';
import { SinkLease } from '../core/sink-lease.js';
import { laneIn } from './lanes.js';
import { allOrGravest, closeAll, Leg, settle } from './leg.js';

export interface Route<T> {
  /** Asked once for each record. Without it, the route matches every record. */
  readonly when?: ((value: T, record: Pick<Delivery<T>, 'key' | 'origin'>) => boolean) | undefined;
  readonly sink: Sink<T>;
}

export interface RouteOptions {
  /** Whether a record goes to the `'first'` route that matches, which is the default, or to `'all'` that do. */
  readonly match?: 'first' | 'all' | undefined;
}

const schema = z.strictObject({
  routes: z.array(z.strictObject({ when: callback().optional(), sink: sinkSchema() })).min(1),
  match: z.enum(['first', 'all']).default('first'),
});

/**
 * A sink that passes each record to other sinks, by condition.
 *
 * A record is delivered when each of its sinks has it, and a retry goes only to those that do not. One that matches no
 * route is rejected. One that a sink rejects still goes to its other sinks, and is rejected after that. Each key keeps
 * its order in every sink, so a sink that is down holds up the keys that it shares with the others.
 *
 * @example routeTo([{ when: (log) => log.get('$.level') === 'Error', sink: alerts }, { sink: archive }], { match: 'all' })
 */
export function routeTo<T>(routes: readonly Route<T>[], options: RouteOptions = {}): Sink<T> {
  const { match } = parseOptions('routeTo', schema, { ...options, routes });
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
  }

  get spooledBytes(): number | undefined {
    const sizes = this.#sinks.flatMap((sink) => sink.spooledBytes ?? []);
    return sizes.length === 0 ? undefined : sizes.reduce((sum, bytes) => sum + bytes);
  }

  open({ signal }: { readonly signal: AbortSignal }): Promise<void> {
    this.#leases ??= this.#sinks.map((sink) => new SinkLease(sink));
    return allOrGravest(this.#leases.map((lease) => lease.open(signal)));
  }

  /** Records share a batch only if every sink would let them. */
  laneOf(key: string | undefined): string | undefined {
    const lanes = this.#sinks.map((sink) => laneIn(sink, key));
    return lanes.every((lane) => lane === undefined) ? undefined : JSON.stringify(lanes);
  }

  async send({ records }: Batch<T>, context: SendContext): Promise<void> {
    const legs = records.map((record) => this.#legs.get(record) ?? this.#route(record));
    const sends = this.#sinks.map(async (sink, index) => {
      const pending = legs.map((each) => each[index]).filter((leg): leg is Leg<T> => leg?.isSettled === false);
      const [first] = pending;
      if (!first) return;
      const lane = context.lane === undefined ? undefined : laneIn(sink, first.key);
      await sink.send(batchOf(pending), { ...context, lane });
      for (const leg of pending) leg.ack();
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
    if (chosen.length === 0) record.reject('No route matches it.');
    let firstReason: string | undefined;
    const onSettled = (reason: string | undefined): void => {
      firstReason ??= reason;
      if (legs.every((leg) => leg?.isSettled ?? true)) settle(record, firstReason);
    };
    const legs = this.#sinks.map((sink) => (chosen.includes(sink) ? new Leg(record, onSettled) : undefined));
    this.#legs.set(record, legs);
    return legs;
  }

  #choose(record: Delivery<T>): Sink<T>[] {
    const chosen: Sink<T>[] = [];
    for (const { when, sink } of this.routes) {
      const verdict: unknown = when ? when(record.value, record) : true;
      if (verdict instanceof Promise) {
        throw new RxhubError('invalid-option', 'routeTo: a condition returned a promise, which would always match.', {
          setting: 'when',
          cure: 'Do async work in flatMapValue, and route on its result.',
        });
      }
      if (!verdict) continue;
      chosen.push(sink);
      if (this.match === 'first') break;
    }
    return chosen;
  }
}
