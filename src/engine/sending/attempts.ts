import { RxhubError } from '../../support/errors.js';

/** Runs attempts under one timeout. An attempt that ignores its signal is not waited for, and its result is ignored. */
export class Attempts {
  readonly #running: Set<(reason: Error) => void> = new Set();

  constructor(readonly timeoutMs: number) {}

  run<R>(task: (signal: AbortSignal) => R | PromiseLike<R>): Promise<R> {
    const { signal, outcome, succeed, fail } = this.#begin<R>();
    try {
      Promise.resolve(task(signal)).then(succeed, fail);
    } catch (error) {
      fail(error);
    }
    return outcome;
  }

  abortAll(): void {
    for (const abort of this.#running) abort(aborted());
  }

  /** Apart from `run`, or the set's outgrown tables would keep each task's records alive until a full collection. */
  #begin<R>(): Attempt<R> {
    const controller = new AbortController();
    let resolve: (result: R) => void;
    let reject: (error: unknown) => void;
    const outcome = new Promise<R>((...settlers) => {
      [resolve, reject] = settlers;
    });
    const end = (): void => {
      clearTimeout(timer);
      this.#running.delete(abort);
    };
    const succeed = (result: R): void => {
      end();
      resolve(result);
    };
    const fail = (error: unknown): void => {
      end();
      reject(error);
    };
    const abort = (reason: Error): void => {
      fail(reason);
      controller.abort(reason);
    };
    const timer = setTimeout(() => abort(timedOut(this.timeoutMs)), this.timeoutMs);
    this.#running.add(abort);
    return { signal: controller.signal, outcome, succeed, fail };
  }
}

export function timedOut(timeoutMs: number): RxhubError {
  return new RxhubError('timeout', `No answer came within ${timeoutMs} ms.`, { kind: 'weather', setting: 'timeoutMs' });
}

export function aborted(): RxhubError {
  return new RxhubError('aborted', 'The subscription ended.');
}

interface Attempt<R> {
  readonly signal: AbortSignal;
  readonly outcome: Promise<R>;
  succeed(result: R): void;
  fail(error: unknown): void;
}
