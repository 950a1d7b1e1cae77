// Writes AMQP values. A plain value gets the type and the bytes that the JavaScript SDK gives it, and a test holds that.
import { encodingsOf, type Properties } from '../../support/properties.js';
import { isDate } from '../../support/realm.js';
import { DESCRIBED, NULL, SMALL_ULONG } from './value-reader.js';

export const MAX_SHORT_BYTES: number = 255;
/** The SDK writes this, and all below it, as a long. */
const LEAST_INT = -(2 ** 31) + 1;

/** Appends values to one buffer, which it grows as needed. */
export class AmqpWriter {
  #buffer: Buffer = Buffer.allocUnsafe(1024);
  #at: number = 0;

  /** A copy of what was written. The writer is empty again. */
  take(): Buffer {
    const bytes = Buffer.from(this.#buffer.subarray(0, this.#at));
    this.#at = 0;
    return bytes;
  }

  section(descriptor: number): this {
    return this.#put(DESCRIBED).#put(SMALL_ULONG).#put(descriptor);
  }

  /** A member of `properties`, with the type that it was read with, if it was read. */
  member(properties: Properties, name: string, plain: (value: unknown) => void = (value) => this.value(value)): void {
    const hex = encodingsOf(properties).get(name);
    if (hex === undefined) plain(properties[name]);
    else this.#at += this.#room(hex.length).write(hex, this.#at, 'hex');
  }

  value(value: unknown): this {
    if (typeof value === 'string') return this.#sized(0xa1, value);
    if (typeof value === 'boolean') return this.#put(value ? 0x41 : 0x42);
    if (typeof value === 'bigint') return this.#wide(value < 2n ** 63n ? 0x81 : 0x80, value);
    if (typeof value === 'number') return this.#number(value);
    if (typeof value !== 'object' || value === null) return this.#put(NULL);
    if (isDate(value)) return this.#wide(0x83, BigInt(value.getTime() || 0));
    if (value instanceof Uint8Array) return this.#sized(0xa0, value);
    if (Array.isArray(value)) return this.list(value.length, (index) => this.value(value[index]));
    return this.map(value as Properties);
  }

  uint(value: number): this {
    return this.#unsigned(value, 0x43, 0x52) ?? this.#fixed(0x70, (buffer, at) => buffer.writeUInt32BE(value, at));
  }

  double(value: number): this {
    return this.#fixed(0x82, (buffer, at) => buffer.writeDoubleBE(value, at));
  }

  symbol(text: string): this {
    return this.#sized(0xa3, text);
  }

  /** A message's id, where a number is unsigned and 16 bytes are a UUID. */
  id(id: unknown): this {
    if (typeof id === 'bigint') return this.#wide(0x80, id);
    if (typeof id === 'number' && Number.isSafeInteger(id) && id >= 0)
      return this.#unsigned(id, 0x44, SMALL_ULONG) ?? this.#wide(0x80, BigInt(id));
    if (!(id instanceof Uint8Array) || id.length !== 16) return this.value(id);
    this.#put(0x98).#room(id.length).set(id, this.#at);
    this.#at += id.length;
    return this;
  }

  list(count: number, writeItem: (index: number) => void): this {
    if (count === 0) return this.#put(0x45);
    return this.#compound(0xd0, count, () => {
      for (let index = 0; index < count; index++) writeItem(index);
    });
  }

  map(properties: Properties): this {
    const names = Object.keys(properties);
    return this.#compound(0xd1, 2 * names.length, () => {
      for (const name of names) this.value(name).member(properties, name);
    });
  }

  /** A map of one entry, whose name is a symbol. */
  annotation(name: string, value: unknown): this {
    return this.#compound(0xd1, 2, () => this.symbol(name).value(value));
  }

  #number(value: number): this {
    if (!Number.isSafeInteger(value)) return this.double(value);
    if (value >= 2 ** 32) return this.#wide(0x80, BigInt(value));
    if (value > 0) return this.uint(value);
    if (value >= -128) return this.#put(0x54).#put(value & 0xff);
    return value > LEAST_INT
      ? this.#fixed(0x71, (to, at) => to.writeInt32BE(value, at))
      : this.#wide(0x81, BigInt(value));
  }

  /** Undefined if it needs more than a byte. */
  #unsigned(value: number, zeroCode: number, smallCode: number): this | undefined {
    if (value === 0) return this.#put(zeroCode);
    return value <= 0xff ? this.#put(smallCode).#put(value) : undefined;
  }

  #wide(code: number, value: bigint): this {
    return this.#fixed(code, (buffer, at) => buffer.writeBigUInt64BE(BigInt.asUintN(64, value), at));
  }

  #fixed(code: number, write: (buffer: Buffer, at: number) => number): this {
    this.#at = write(this.#put(code).#room(8), this.#at);
    return this;
  }

  #sized(shortCode: number, content: string | Uint8Array): this {
    const bytes = Buffer.byteLength(content);
    if (bytes <= MAX_SHORT_BYTES) this.#put(shortCode).#put(bytes);
    else this.#fixed(shortCode + 0x10, (buffer, at) => buffer.writeUInt32BE(bytes, at));
    if (typeof content === 'string') this.#room(bytes).write(content, this.#at);
    else this.#room(bytes).set(content, this.#at);
    this.#at += bytes;
    return this;
  }

  #compound(code: number, count: number, writeItems: () => void): this {
    const sizeAt = this.#at + 1;
    this.#fixed(code, (buffer, at) => buffer.writeUInt32BE(count, at + 4));
    writeItems();
    this.#buffer.writeUInt32BE(this.#at - sizeAt - 4, sizeAt);
    return this;
  }

  #put(byte: number): this {
    this.#room(1)[this.#at++] = byte;
    return this;
  }

  #room(bytes: number): Buffer {
    if (this.#at + bytes > this.#buffer.length) this.#buffer = Buffer.concat([this.#buffer], 2 * (this.#at + bytes));
    return this.#buffer;
  }
}
