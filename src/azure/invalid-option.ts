import { RxhubError } from '../support/errors.js';

/** A refusal in the form that `parseOptions` gives, for what a schema of single options cannot see. */
export function invalidOption(owner: string, setting: string, problem: string, cure?: string): RxhubError {
  return new RxhubError('invalid-option', `${owner}: ${setting}: ${problem}`, { setting, cure });
}
