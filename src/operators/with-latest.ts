import { Observable, type OperatorFunction } from 'rxjs';
import { subscribeAs, withStepsBelow } from '../engine/meeting.js';

/** An operator whose setting changes while it runs. The source starts when the first setting comes. */
export function withLatest<S extends object, I, O>(
  settings: Observable<S>,
  operator: (latest: () => S) => OperatorFunction<I, O>,
): OperatorFunction<I, O> {
  return (source) =>
    new Observable((subscriber) =>
      // The steps below meet the source whenever it starts.
      withStepsBelow((steps) => {
        let latest: S | undefined;
        const start = (first: S): unknown => source.pipe(operator(() => latest ?? first)).subscribe(subscriber);
        return settings.subscribe({
          next(setting) {
            const isFirst = latest === undefined;
            latest = setting;
            if (isFirst) subscribeAs(steps, () => start(setting));
          },
          error: (error: unknown) => subscriber.error(error),
        });
      }),
    );
}
