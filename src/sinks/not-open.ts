import { RxhubError } from '../support/errors.js';

export function notOpen(owner: string): RxhubError {
  return new RxhubError('sink-not-open', `${owner}: the sink is not open.`, {
    cure: 'Pass it to sendBatches, or call its open() before send().',
  });
}
