import { messageOf } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';

/** Waits for all the tasks. The first to fail aborts `failure`, so that the others drain, and is thrown when they have. */
export async function together(
  tasks: readonly Promise<void>[],
  failure: AbortController,
  logger: Logger,
): Promise<void> {
  const fail = (error: unknown): void => {
    if (!failure.signal.aborted) failure.abort(error);
    else if (messageOf(error) !== messageOf(failure.signal.reason)) logger.error({ type: 'failed' }, messageOf(error));
  };
  await Promise.all(tasks.map((task) => task.catch(fail)));
  failure.signal.throwIfAborted();
}
