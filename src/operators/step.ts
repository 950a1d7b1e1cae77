import { Observable, type OperatorFunction, type Subscriber } from 'rxjs';
import { rejectForThrow } from '../engine/callbacks.js';
import { type Claim, takeClaim } from '../engine/tracking/claim.js';
import type { Delivery } from '../engine/tracking/delivery.js';
import type { Logger } from '../support/logger.js';

export type RecordOperator<T, U = T> = OperatorFunction<Delivery<T>, Delivery<U>>;

/** Passes a claim on, unless it is settled, as a callback may have done. */
export type Emit<U> = (claim: Claim<U>) => void;

export interface Stage<I> {
  /** A throw errors the pipe, with the checkpoint held. */
  next(input: I): void;
  /** By default, completes the output. */
  complete?(): void;
}

/** Set only while `labelled` applies its operator. */
let label: string | undefined;

/** Makes errors and dead letters call an operator by the name that a config gave it, whatever steps it is made of. */
export function labelled<I, O>(name: string, operator: OperatorFunction<I, O>): OperatorFunction<I, O> {
  return (source) => {
    const outer = label;
    label = name;
    try {
      return operator(source);
    } finally {
      label = outer;
    }
  };
}

/** An operator whose state `start` makes anew for each subscription. It adds its teardown to the subscriber. */
export function stage<I, O>(
  ownName: string,
  start: (subscriber: Subscriber<O>, name: string) => Stage<I>,
): OperatorFunction<I, O> {
  return (source) => {
    const name = label ?? ownName;
    return new Observable((subscriber) => {
      const current = start(subscriber, name);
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
  };
}

/** For a step that is probably set up wrongly if it never finds what it looks for. */
export interface Doubt<U> {
  /** Whether a record that the step emits shows that it is not. */
  isDispelledBy(claim: Claim<U>): boolean;
  /** How many records make it worth saying before the run ends. */
  readonly afterRecords: number;
  warning(records: number): string;
}

/**
 * An operator that deals with each record at once. On every path, `process` emits its claim or settles it. If it
 * throws, that record is rejected.
 */
export function step<T, U>(
  ownName: string,
  process: (claim: Claim<T>, emit: Emit<U>) => void,
  doubt?: Doubt<U>,
): RecordOperator<T, U> {
  return stage(ownName, (subscriber, name) => {
    const watch = doubt && new Watch(name, doubt, subscriber);
    const emit = watch?.emit ?? emitTo(subscriber);
    return {
      next(delivery) {
        const claim = takeClaim(name, delivery);
        if (!claim) return;
        try {
          process(claim, emit);
        } catch (error) {
          rejectForThrow(claim, error);
        }
        watch?.count(claim);
      },
    };
  });
}

export function emitTo<U>(subscriber: Subscriber<Delivery<U>>): Emit<U> {
  return (claim) => {
    if (claim.isHeld) subscriber.next(claim.offer());
  };
}

/** Follows a doubt through one subscription, and warns once if it stands. */
class Watch<U> {
  readonly emit: Emit<U>;
  #isOver: boolean = false;
  #records: number = 0;
  #source: { readonly name: string; readonly logger: Logger } | undefined;

  constructor(
    private readonly step: string,
    private readonly doubt: Doubt<U>,
    subscriber: Subscriber<Delivery<U>>,
  ) {
    const emit = emitTo(subscriber);
    this.emit = (claim) => {
      this.#isOver ||= doubt.isDispelledBy(claim);
      emit(claim);
    };
    subscriber.add(() => this.#warn());
  }

  count(claim: Claim<unknown>): void {
    if (this.#isOver || claim.isRejected) return;
    this.#source = claim.flow;
    if (++this.#records === this.doubt.afterRecords) this.#warn();
  }

  #warn(): void {
    const source = this.#isOver ? undefined : this.#source;
    this.#isOver = true;
    source?.logger.warn({ source: source.name, type: 'noMatch' }, `${this.step}: ${this.doubt.warning(this.#records)}`);
  }
}
