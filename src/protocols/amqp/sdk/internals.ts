// All that we know of `@azure/event-hubs` beyond its public API. It is pinned, and the tests lean on each of these.
// It renews a link's token on a timer that keeps the process alive, and its own ways of stopping that have holes.
import type { TokenCredential } from '@azure/core-auth';
import { type Credential, renewalDelayMs } from '../../../azure/sign-in.js';
import { systemClock } from '../../../support/clock.js';

/** The SDK renews a token this long before the expiry that it is told. */
const SDK_RENEWAL_MARGIN_MS = 120_000;

interface RenewalLoop {
  stop(): void;
}

function stopForGood(loop: RenewalLoop | undefined): void {
  if (!loop) return;
  // A renewal in flight starts the loop again when it ends, and shows that only by setting this flag.
  Object.defineProperty(loop, 'isRunning', { set: (isRunning: boolean) => isRunning && loop.stop() });
  loop.stop();
}

/** Ends the renewals of a client's management link with the client, and with the link if the SDK opens another. */
export function withBoundedRenewal<Client extends object>(client: Client, destroyed: AbortSignal): Client {
  let current: RenewalLoop | undefined;
  Object.defineProperty(Object(client)._context.managementSession, 'authLoop', {
    get: () => current,
    set(next: RenewalLoop) {
      stopForGood(destroyed.aborted ? next : current);
      current = next;
    },
  });
  destroyed.addEventListener('abort', () => stopForGood(current));
  return client;
}

/**
 * The SDK fixes its renewal period from the first token, spins if that has under two minutes left, and waits a whole
 * period after a failure. So it is told the expiry that makes it renew when we would.
 *
 * A client closed in mid-renewal also goes on renewing for ever, which keeps the process alive. Its loop survives any
 * answer, so it gets none.
 */
export function renewedInTime(credential: Credential, destroyed: AbortSignal): TokenCredential {
  const silenceIfDestroyed = (): Promise<never> | undefined => (destroyed.aborted ? new Promise(() => {}) : undefined);
  return {
    async getToken(scopes, options) {
      await silenceIfDestroyed();
      const access = await credential.getToken(scopes, options).finally(silenceIfDestroyed);
      return { ...access, expiresOnTimestamp: systemClock.wallTime() + renewalDelayMs(access) + SDK_RENEWAL_MARGIN_MS };
    },
  };
}
