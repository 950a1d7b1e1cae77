// The SDK renews a link's token on a timer that keeps the process alive, and its own ways of stopping that have holes.

export interface RenewalLoop {
  stop(): void;
}

export function stopForGood(loop: RenewalLoop | undefined): void {
  if (!loop) return;
  // A renewal in flight starts the loop again when it ends, and shows that only by setting this flag.
  Object.defineProperty(loop, 'isRunning', { set: (isRunning: boolean) => isRunning && loop.stop() });
  loop.stop();
}

/** Ends the renewals of a client's management link with the client, and with the link if the SDK opens another. */
export function boundManagementRenewal(client: object, destroyed: AbortSignal): void {
  let current: RenewalLoop | undefined;
  Object.defineProperty(Reflect.get(client, '_context').managementSession, 'authLoop', {
    get: () => current,
    set(next: RenewalLoop) {
      stopForGood(destroyed.aborted ? next : current);
      current = next;
    },
  });
  destroyed.addEventListener('abort', () => stopForGood(current));
}
