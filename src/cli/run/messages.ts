import type { FailureKind } from '../../support/errors.js';
import type { Totals } from './totals.js';

export interface Failure {
  readonly code: string;
  readonly kind?: FailureKind | undefined;
  readonly message: string;
}

export type ToWorker = { readonly type: 'drain' | 'reload' } | { readonly type: 'printed'; readonly failure?: Failure };

export type FromWorker =
  | { readonly type: 'print'; readonly data: Uint8Array | string }
  | { readonly type: 'done'; readonly totals: Totals }
  | ({ readonly type: 'failed'; readonly totals?: Totals } & Failure);

/** An error crosses threads without its class or its code. */
export function failureOf(error: unknown): Failure {
  const { code = 'failed', kind, message = String(error) }: Partial<Failure> = Object(error);
  return { code: String(code), kind, message };
}
