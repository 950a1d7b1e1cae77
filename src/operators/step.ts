import { Observable, type OperatorFunction, type Subscriber } from 'rxjs';
import { type Claim, takeClaim } from '../core/claim.js';
import type { Delivery } from '../core/delivery.js';
import { RxhubError } from '../core/errors.js';

export type RecordOperator<T, U = T> = OperatorFunction<Delivery<T>, Delivery<U>>;

/** Passes a claim on, unless it is settled, as a callback may have done. */
export type Emit<U> = (claim: Claim<U>) => void;

export interface Stage<I> {
  /** A throw errors the pipe, with the checkpoint held. */
  next(input: I): void;
  /** By default, completes the output. */
  complete?(): void;
}

/** An operator whose state `start` makes anew for each subscription. It adds its teardown to the subscriber. */
export function stage<I, O>(start: (subscriber: Subscriber<O>) => Stage<I>): OperatorFunction<I, O> {
  return (source) =>
    new Observable((subscriber) => {
      const current = start(subscriber);
      return source.subscribe({
        next(input) {
          if (subscriber.closed) return;
          try {
            current.next(input);
          } catch (error) {
            subscriber.error(error);
          }
        },
        error: (error: unknown) => subscriber.error(error),
        complete: () => (current.complete ? current.complete() : subscriber.complete()),
      });
    });
}

/** An operator that deals with each record at once. On every path, `process` emits its claim or settles it. */
export function step<T, U>(name: string, process: (claim: Claim<T>, emit: Emit<U>) => void): RecordOperator<T, U> {
  return stage((subscriber) => {
    const emit = emitTo(subscriber);
    return {
      next(delivery) {
        const claim = takeClaim(name, delivery);
        if (claim) process(claim, emit);
      },
    };
  });
}

export function emitTo<U>(subscriber: Subscriber<Delivery<U>>): Emit<U> {
  return (claim) => {
    if (claim.isHeld) subscriber.next(claim.offer());
  };
}

/** A promise would pass any filter, and be sent as `{}`. */
export function refusePromise<R>(operator: string, result: R): R {
  if (!(result instanceof Promise)) return result;
  result.catch(() => {});
  throw new RxhubError('async-callback', `The callback of ${operator} returned a promise.`, {
    cure: 'Use flatMapValue() for async work.',
  });
}
