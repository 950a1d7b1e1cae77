import type { Path } from './dialect.js';

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

const SECRET_KEYS: readonly unknown[] = ['connectionString', 'key', 'sasToken', 'clientSecret', 'passphrase'];
/** Among the options of a user's own step. */
const SECRET_OPTION = /password|secret|token|key$/i;

export function isSecretSetting(path: Path): boolean {
  if (path.includes('with') && SECRET_OPTION.test(String(path.at(-1)))) return true;
  return SECRET_KEYS.includes(path.at(-1)) && !path.includes('values');
}
