/** Runs tasks one after another, whether they succeed or not. */
export class Turns {
  #last: Promise<unknown> = Promise.resolve();

  take<R>(task: () => Promise<R>): Promise<R> {
    const result = this.#last.then(task);
    this.#last = result.catch(() => {});
    return result;
  }

  /** Resolves when the tasks that were taken so far have ended. */
  async idle(): Promise<void> {
    await this.#last;
  }
}
