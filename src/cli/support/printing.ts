import { hasCode } from '../../core/errors.js';

/** A pager may leave standard output unread for as long as it likes: that is no timeout, and no stall. */
export const PATIENCE_MS: number = 2 ** 31 - 1;

/** False if the reader of standard output left first, as `head` does, which is no failure. */
export async function printedToEnd(run: Promise<unknown>): Promise<boolean> {
  try {
    await run;
    return true;
  } catch (error) {
    if (hasCode(error, 'output-closed')) return false;
    throw error;
  }
}
