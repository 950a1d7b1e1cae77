// Every record is a function of a seed and its number, so a verifier needs no copy of what was sent. The seed chooses
// the shape too: the order of members, and so where the key stands, and which optional members and arrays there are.
import { audit } from './audit.mjs';
import { Chance, mix } from './chance.mjs';
import { iot } from './iot.mjs';
import { logs } from './logs.mjs';
import { signIns } from './sign-ins.mjs';

export const KINDS = { logs, 'sign-ins': signIns, audit, iot };

/** A record is a copy of one of this many, with its own number, key and time written in. That keeps a gigabyte cheap. */
const VARIANTS = 509;
const NUMBER = { mark: 'a7e5-000', digits: 9 };
const KEY_DIGITS = 6;
const DAY = '2025-01-06T';
const MS_APART = 7;
const BLANKS = { id: NUMBER.mark + '#'.repeat(NUMBER.digits), key: '@'.repeat(KEY_DIGITS), time: '~~:~~:~~.~~~' };

/** Compact JSON objects, which parsing and printing again would leave as they are. */
export class Records {
  #kind;
  #seed;
  #templates = Array(VARIANTS);
  #scratch = Buffer.alloc(2 ** 16);

  /** `kind` is one of KINDS. The records are spread over `keys` values of their member `keyName`. */
  constructor({ kind, seed = 1, keys = 8 }) {
    this.#kind = KINDS[kind];
    this.#seed = seed;
    this.keys = keys;
    this.keyName = this.#kind.keyName;
  }

  bytes(number) {
    return this.#joined(number, 1, '', '', '');
  }

  text(number) {
    return this.bytes(number).toString();
  }

  value(number) {
    return JSON.parse(this.text(number));
  }

  /** In Azure's envelope. */
  batch(first, count) {
    return this.#joined(first, count, '{"records":[', ',', ']}');
  }

  /** As JSON lines. */
  lines(first, count) {
    return this.#joined(first, count, '', '\n', '\n');
  }

  sizeOf(number) {
    return this.#templateOf(number).bytes.length;
  }

  /** Below `keys`, and scattered so that nobody gains from a pattern. */
  keyIndexOf(number) {
    return mix(~this.#seed, number) % this.keys;
  }

  keyOf(number) {
    return this.#kind.keyOf(String(this.keyIndexOf(number)).padStart(KEY_DIGITS, '0'));
  }

  /** NaN for a body that is none of ours. */
  numberOf(body) {
    const at = body.indexOf(NUMBER.mark, 0, 'latin1');
    const start = at + NUMBER.mark.length;
    return at < 0 ? Number.NaN : Number(body.toString('latin1', start, start + NUMBER.digits));
  }

  /** Whether `body` is that record, byte for byte. */
  matches(number, body) {
    return body.compare(this.#scratch, 0, this.#write(number, this.#scratch, 0)) === 0;
  }

  #joined(first, count, opening, separator, closing) {
    let size = opening.length + Math.max(0, count - 1) * separator.length + closing.length;
    for (let number = first; number < first + count; number++) size += this.sizeOf(number);
    const target = Buffer.allocUnsafe(size);
    let at = writeAscii(target, 0, opening);
    for (let number = first; number < first + count; number++) {
      at = this.#write(number, target, number > first ? writeAscii(target, at, separator) : at);
    }
    writeAscii(target, at, closing);
    return target;
  }

  /** Returns where the record ends. */
  #write(number, target, start) {
    const { bytes, ids, keys, times } = this.#templateOf(number);
    target.set(bytes, start);
    for (const at of ids) writeDigits(target, start + at + NUMBER.mark.length, NUMBER.digits, number);
    for (const at of keys) writeDigits(target, start + at, KEY_DIGITS, this.keyIndexOf(number));
    for (const at of times) writeTime(target, start + at, number * MS_APART);
    return start + bytes.length;
  }

  #templateOf(number) {
    const variant = mix(this.#seed, number) % VARIANTS;
    this.#templates[variant] ??= this.#makeTemplate(new Chance(this.#seed, variant));
    return this.#templates[variant];
  }

  #makeTemplate(chance) {
    const blanks = { id: BLANKS.id, key: this.#kind.keyOf(BLANKS.key), time: `${DAY}${BLANKS.time}Z` };
    const bytes = Buffer.from(JSON.stringify(chance.arrange(this.#kind.make(chance, blanks))));
    const [ids, keys, times] = [BLANKS.id, BLANKS.key, BLANKS.time].map((blank) => placesOf(blank, bytes));
    return { bytes, ids, keys, times };
  }
}

function placesOf(text, bytes) {
  const places = [];
  for (let at = bytes.indexOf(text); at >= 0; at = bytes.indexOf(text, at + 1)) places.push(at);
  return places;
}

/** For a few characters, this costs less than `write`. Returns where they end. */
function writeAscii(target, at, text) {
  for (let index = 0; index < text.length; index++) target[at + index] = text.charCodeAt(index);
  return at + text.length;
}

function writeDigits(target, start, count, value) {
  for (let at = start + count - 1, rest = value; at >= start; at--, rest = Math.floor(rest / 10)) {
    target[at] = 0x30 + (rest % 10);
  }
}

function writeTime(target, at, ms) {
  writeDigits(target, at, 2, Math.floor(ms / 3_600_000) % 24);
  writeDigits(target, at + 3, 2, Math.floor(ms / 60_000) % 60);
  writeDigits(target, at + 6, 2, Math.floor(ms / 1000) % 60);
  writeDigits(target, at + 9, 3, ms % 1000);
}
