import { RxhubError } from '../../support/errors.js';

/** Runs a user's regular expression. One that goes back over a long text can overflow, which costs only that record. */
export function matching<T>(setting: 'matches' | 'pattern', run: () => T): T {
  try {
    return run();
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    throw new RxhubError('undecodable', `The regular expression of ${setting} overflowed on a body this long.`, {
      setting,
      cure: 'Repeat a class of characters, such as [^x]*, in place of a group.',
    });
  }
}
