import { constants } from 'node:buffer';
import { hasCode, RxhubError } from '../support/errors.js';

/** Why a record is rejected, for a failure that came of reading or writing it. Any other is a bug, and is thrown again. */
export function reasonOf(error: unknown): string {
  if (error instanceof RxhubError) return error.message;
  if (!isTooLong(error)) throw error;
  return `As text, the record would be longer than JavaScript's limit of ${constants.MAX_STRING_LENGTH} characters.`;
}

/** Node has a code for it, and V8 only its words. */
function isTooLong(error: unknown): boolean {
  return hasCode(error, 'ERR_STRING_TOO_LONG') || (error instanceof RangeError && /string length/.test(error.message));
}
