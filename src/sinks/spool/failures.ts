import { type FailureKind, hasCode, messageOf, RxhubError } from '../../support/errors.js';

const FULL_CODES: readonly string[] = ['ENOSPC', 'EDQUOT', 'EFBIG'];

export function queueFull(path: string, maxBytes: number, outage: string | undefined): RxhubError {
  const why = outage === undefined ? '' : ` The sink behind it is failing: ${outage}`;
  return new RxhubError(
    'spool-full',
    `The queue in ${path} has no room within ${maxBytes} bytes, so records wait.${why}`,
    {
      kind: 'weather',
      setting: 'maxBytes',
      cure: 'Mend that sink, or raise storeAndForward.maxBytes.',
    },
  );
}

/** A full disk passes. What any other failure means depends on when it comes. */
export function diskFailure(path: string, cause: unknown, otherwise: FailureKind): RxhubError {
  if (cause instanceof RxhubError) return cause;
  if (FULL_CODES.some((code) => hasCode(cause, code))) {
    const problem = `The disk under ${path} is full, so records wait (${messageOf(cause)}).`;
    return new RxhubError('spool-full', problem, { kind: 'weather', setting: 'path', cure: 'Free some space.', cause });
  }
  return new RxhubError('spool-unusable', `Cannot use the queue in ${path} (${messageOf(cause)}).`, {
    kind: otherwise,
    setting: 'path',
    cure: 'Check that the path is a folder on a sound local disk, and its permissions.',
    cause,
  });
}
