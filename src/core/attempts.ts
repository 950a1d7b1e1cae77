import { RxhubError } from './errors.js';

/** Runs attempts under one timeout. An attempt that ignores its signal is not waited for, and its result is ignored. */
export class Attempts {
  readonly #running: Set<(reason: Error) => void> = new Set();

  constructor(readonly timeoutMs: number) {}

  run<R>(task: (signal: AbortSignal) => R | PromiseLike<R>): Promise<R> {
    return new Promise((resolve, reject) => {
      const controller = new AbortController();
      const end = (): void => {
        clearTimeout(timer);
        this.#running.delete(abort);
      };
      const fail = (error: unknown): void => {
        end();
        reject(error);
      };
      const abort = (reason: Error): void => {
        fail(reason);
        controller.abort(reason);
      };
      const timer = setTimeout(() => abort(this.#timedOut()), this.timeoutMs);
      this.#running.add(abort);
      try {
        Promise.resolve(task(controller.signal)).then((result) => {
          end();
          resolve(result);
        }, fail);
      } catch (error) {
        fail(error);
      }
    });
  }

  abortAll(): void {
    for (const abort of this.#running) abort(new RxhubError('aborted', 'The subscription ended.'));
  }

  #timedOut(): RxhubError {
    return new RxhubError('timeout', `No answer came within ${this.timeoutMs} ms.`, {
      kind: 'weather',
      setting: 'timeoutMs',
    });
  }
}
