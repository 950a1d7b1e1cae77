const GRACE_MS = 1000;

/** Ends a thread whose work is done, even if a user's module keeps a connection or a timer open. */
export function exitSoon(): void {
  setTimeout(() => process.stdout.write('', () => process.exit()), GRACE_MS).unref();
}
