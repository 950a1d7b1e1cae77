import { lastValueFrom, toArray } from 'rxjs';
import { onTestFinished } from 'vitest';
import { RxhubError } from '../../src/index.js';

export const collect = (observable) => lastValueFrom(observable.pipe(toArray()));

export const range = (length) => Array.from({ length }, (_, index) => index);

/** Subscribes until the test ends. `outputs` grows as it emits. */
export function watch(observable) {
  const run = { outputs: [], isComplete: false, error: undefined, subscription: undefined };
  run.subscription = observable.subscribe({
    next: (output) => run.outputs.push(output),
    error: (error) => {
      run.error = error;
    },
    complete: () => {
      run.isComplete = true;
    },
  });
  onTestFinished(() => run.subscription.unsubscribe());
  return run;
}

/** A promise that the test resolves. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

export function recordingLogger() {
  const lines = [];
  const at = (level) => (fields, message) => lines.push({ level, ...fields, message });
  return { lines, debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}

export const weather = () => Object.assign(new Error('passing trouble'), { retryable: true });
export const busy = () => new RxhubError('server-busy', 'Busy.', { kind: 'throttled' });
