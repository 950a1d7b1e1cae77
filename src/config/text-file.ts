import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';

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
