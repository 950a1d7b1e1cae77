/** Runs tasks one after another, whether they succeed or not. */
export class Turns {
  #last: Promise<unknown> = Promise.resolve();

  take<R>(task: () => Promise<R>): Promise<R> {
    const result = this.#last.then(task);
    this.#last = result.catch(() => {});
    return result;
  }
}

/**
 * Lets many callers share few runs of `task`. Runs never overlap, and each caller gets the result of one that began
 * after its call, so no answer is older than its question.
 */
export function coalesce<T>(task: () => Promise<T>): () => Promise<T> {
  let latest: Promise<unknown> = Promise.resolve();
  let waiting: Promise<T> | undefined;
  const run = (): Promise<T> => {
    waiting = undefined;
    return task();
  };
  return () => {
    waiting ??= latest.then(run, run);
    latest = waiting;
    return waiting;
  };
}
