import type { Path } from './dialect.js';

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

const SECRET_KEYS: readonly unknown[] = ['connectionString', 'key', 'sasToken', 'clientSecret', 'passphrase'];

export function isSecretSetting(path: Path): boolean {
  return SECRET_KEYS.includes(path.at(-1)) && !path.includes('values');
}
