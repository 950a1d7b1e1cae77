import { StringDecoder } from 'node:string_decoder';

/** Control characters but tab and line feed, and the marks that reorder text. */
const ACTIVE = /[^\P{Cc}\t\n]|[\u202a-\u202e\u2066-\u2069]/gu;
/** Spelled out, a large record could outgrow the longest string, and its matches the longest array. */
const SLICE_BYTES = 2 ** 20;

/** Spells out what a terminal would obey, in a form that leaves compact JSON valid. */
export function forTerminal(text: string): string {
  return text.replace(ACTIVE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** The same for any bytes. Those that are not UTF-8 may be controls in another charset, and become U+FFFD. */
export function bytesForTerminal(bytes: Buffer): Buffer {
  const decoder = new StringDecoder();
  const slices: Buffer[] = [];
  for (let at = 0; at < bytes.length; at += SLICE_BYTES) {
    slices.push(Buffer.from(forTerminal(decoder.write(bytes.subarray(at, at + SLICE_BYTES)))));
  }
  return Buffer.concat([...slices, Buffer.from(decoder.end())]);
}
