import { vi } from 'vitest';

/** Waits for a condition, not for time. The limit is only there to end a test that has failed. */
export const until = (condition, timeout = 45_000) => vi.waitUntil(condition, { timeout, interval: 5 });
