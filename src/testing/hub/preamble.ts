import { types } from './amqp/frames.js';
import {
  contentStart,
  HEADER,
  itemsStart,
  MESSAGE_ANNOTATIONS,
  readValue,
  sectionsOf,
  skipValue,
} from './amqp/sections.js';
import { Refusal } from './refusal.js';

export const PARTITION_KEY: string = 'x-opt-partition-key';
/** An event that is sent on as it was received still has these, and the hub writes its own. */
const STAMPED: readonly string[] = ['x-opt-sequence-number', 'x-opt-offset', 'x-opt-enqueued-time'];

/** The sections that a sender put before an event's properties. */
export class Preamble {
  readonly header: Buffer = Buffer.alloc(0);
  /** By name. Each is a key and its value, still encoded. */
  readonly annotations: Map<string, Buffer> = new Map();

  /** An event with no key of its own takes its envelope's. */
  constructor(
    private readonly sent: Buffer,
    envelope?: Preamble,
  ) {
    const key = envelope?.annotations.get(PARTITION_KEY);
    if (key) this.annotations.set(PARTITION_KEY, key);
    for (const { code, start, valueStart, end } of sectionsOf(sent)) {
      if (code === HEADER) this.header = sent.subarray(start, end);
      if (code === MESSAGE_ANNOTATIONS) this.readAnnotations(valueStart, end);
    }
  }

  annotation(name: string): unknown {
    const entry = this.annotations.get(name);
    return entry && types.unwrap(readValue(entry, skipValue(entry, 0)));
  }

  wasSentAs(bytes: Buffer, start: number, end: number): boolean {
    const { sent } = this;
    if (end - start !== sent.length) return false;
    for (let index = 0; index < sent.length; index++) if (sent[index] !== bytes[start + index]) return false;
    return true;
  }

  private readAnnotations(mapStart: number, mapEnd: number): void {
    const { sent } = this;
    for (let at = itemsStart(sent, mapStart); at < mapEnd; ) {
      const keyEnd = skipValue(sent, at);
      const end = skipValue(sent, keyEnd);
      if (end > mapEnd) throw new Refusal('amqp:decode-error', 'An annotation runs past the end of its map.');
      const name = sent.toString('latin1', contentStart(sent, at), keyEnd);
      if (!STAMPED.includes(name)) this.annotations.set(name, sent.subarray(at, end));
      at = end;
    }
  }
}
