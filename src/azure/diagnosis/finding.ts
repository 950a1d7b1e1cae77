import { type FailureKind, RxhubError } from '../../support/errors.js';
import type { Failure } from '../failure.js';

/** What a failure means, in our own words. */
export interface Finding {
  readonly code: string;
  readonly kind: FailureKind;
  /** A sentence without its full stop: the peer's own words follow it. */
  readonly problem: string;
  readonly setting?: string;
  readonly cure: string;
}

export function report({ code, problem, ...details }: Finding, failure: Failure): RxhubError {
  return new RxhubError(code, `${problem} (${failure.message.replace(/\.$/, '')}).`, { ...details, cause: failure });
}
