import { hasCode } from '../../support/errors.js';

/** A pager may leave standard output unread for as long as it likes: that is no timeout, and no stall. */
export const PATIENCE_MS: number = 2 ** 31 - 1;

/** Waits for a run that prints. If its reader leaves first, as `head` does, that is no failure. */
export async function untilPrinted(run: Promise<unknown>): Promise<void> {
  try {
    await run;
  } catch (error) {
    if (!hasCode(error, 'output-closed')) throw error;
  }
}
