const RETRY_MS = 5000;

/**
 * Calls `present` now, and again whenever the delay that it resolves to has passed, until `signal` aborts.
 *
 * Only the first failure is thrown. After that the hub still holds a good token, so a failure is tried again; if the
 * token does run out the hub detaches the link, and the next attach reports why no token can be had.
 */
export async function keepRenewing(present: () => Promise<number>, signal: AbortSignal): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const renewAfter = (delayMs: number): void => {
    if (signal.aborted) return;
    timer = setTimeout(() => present().then(renewAfter, () => renewAfter(Math.min(delayMs, RETRY_MS))), delayMs);
  };
  renewAfter(await present());
  signal.addEventListener('abort', () => clearTimeout(timer), { once: true });
}
