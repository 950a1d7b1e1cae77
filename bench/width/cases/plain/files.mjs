// Files, as a plain Node script reads and writes them. Unlike rxhub, it never syncs what it writes.
import { createReadStream, createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { StringDecoder } from 'node:string_decoder';

/** The whole lines of each chunk, which is several times cheaper than `readline`. */
export async function* lineBatches(chunks, charset = 'utf8') {
  const decoder = new StringDecoder(charset);
  let rest = '';
  for await (const chunk of typeof chunks === 'string' ? createReadStream(chunks) : chunks) {
    const lines = (rest + decoder.write(chunk)).split('\n');
    rest = lines.pop();
    if (lines.length > 0) yield lines;
  }
}

/** Parses each line of a file, and writes what `format` makes of each batch of values. */
export function convert(from, to, format, ...transforms) {
  async function* texts() {
    for await (const lines of lineBatches(from)) yield format(lines.map((line) => JSON.parse(line)));
  }
  return pipeline(texts, ...transforms, typeof to === 'string' ? createWriteStream(to) : to);
}

export function asLines(values) {
  return `${values.map((value) => JSON.stringify(value)).join('\n')}\n`;
}
