// Reading the files that a config names, and keeping its TLS material within its folder.
import { createReadStream, realpathSync } from 'node:fs';
import { isAbsolute, relative, resolve, sep } from 'node:path';
import { buffer } from 'node:stream/consumers';
import type { Path } from './dialect.js';
import { isSetValue } from './values.js';

const MAX_BYTES = 2 ** 20;

/** Reads a config or a secret. A failure's message completes a sentence about the file. */
export async function readText(path: string): Promise<string> {
  const bytes = await buffer(createReadStream(path, { end: MAX_BYTES })).catch(({ code }: NodeJS.ErrnoException) => {
    throw new Error(code === 'ENOENT' ? 'does not exist' : `cannot be read (${code})`);
  });
  if (bytes.length > MAX_BYTES) throw new Error('is larger than the limit of 1 MB');
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Error('is not UTF-8 text. Save it as UTF-8');
  }
}

const SETTINGS: readonly string[] = ['tls.ca', 'tls.cert', 'tls.key', 'servicePrincipal.authorityCa'];

export function isTlsMaterial(path: Path): boolean {
  const isUsersOwn = path.includes('values') || path.includes('with') || isSetValue(path);
  return SETTINGS.includes(path.slice(-2).join('.')) && !isUsersOwn;
}

/** The real path of a file under `root`. No error quotes `name`: it may be a key that lost its first line. */
export function confinedTo(root: string, name: string): string {
  const escapes = new Error(`leads out of ${root}, the config's folder. Put the file under it, or use $secret{}.`);
  const realRoot = realpathSync(root);
  const wanted = resolve(root, name);
  let real: string;
  try {
    real = realpathSync(wanted);
  } catch {
    throw isWithin(root, wanted) ? new Error(`is not PEM text, and names no file under ${root}.`) : escapes;
  }
  if (!isWithin(realRoot, real)) throw escapes;
  return real;
}

function isWithin(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== '..' && !isAbsolute(way);
}
