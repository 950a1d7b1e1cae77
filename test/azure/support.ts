import { inspect } from 'node:util';
import { expect } from 'vitest';
import { z } from 'zod';
import { connectionShape, resolveConnection } from '../../src/azure/connection.js';
import { parseOptions } from '../../src/core/options.js';

const schema = z.strictObject({ ...connectionShape, protocol: z.enum(['amqp', 'kafka']).optional() });

/** Checks and resolves, as each public function does. */
export const resolve = (options) => resolveConnection('owner', parseOptions('owner', schema, options));

export async function failureOf(work) {
  const outcome = await Promise.resolve()
    .then(work)
    .then(
      () => undefined,
      (error) => ({ error }),
    );
  if (!outcome) throw new Error('expected a failure');
  return outcome.error;
}

/** Searches everything that any logger could print of `value`: stacks, causes and hidden properties too. */
export function expectNoSecrets(value, secrets) {
  expect(secrets.length).toBeGreaterThan(0);
  const text = inspect(value, { depth: null, showHidden: true, maxStringLength: null, maxArrayLength: null });
  for (const secret of secrets) {
    expect(text).not.toContain(secret);
    expect(text).not.toContain(encodeURIComponent(secret));
  }
}
