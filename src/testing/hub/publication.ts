import { types } from './amqp/frames.js';
import {
  contentStart,
  DATA,
  HEADER,
  itemsStart,
  MESSAGE_ANNOTATIONS,
  readValue,
  type Section,
  sectionsOf,
  skipValue,
} from './amqp/sections.js';
import { Refusal } from './refusal.js';

const BATCH_FORMAT = 0x80013700;
const PARTITION_KEY = Buffer.from('x-opt-partition-key');
/** An event that is sent on as it was received still has these, and the hub writes its own. */
const STAMPED: readonly Buffer[] = ['x-opt-sequence-number', 'x-opt-offset', 'x-opt-enqueued-time'].map((name) =>
  Buffer.from(name),
);

/** An event as it was sent, cut where the hub adds to it. Every part is still encoded. */
export interface SentEvent {
  readonly header: Buffer | undefined;
  /** Each is a key and its value. */
  readonly annotations: readonly Buffer[];
  /** Properties, body and footer. */
  readonly rest: Buffer;
}

/** What one send holds. It is stored whole, in one partition. */
export interface Publication {
  readonly partitionKey: string | undefined;
  readonly events: readonly SentEvent[];
}

export function readPublication(bytes: Buffer, format: number): Publication {
  if (format !== 0 && format !== BATCH_FORMAT) throw new Refusal('amqp:not-allowed', `Unknown format ${format}.`);
  const sections = sectionsOf(bytes);
  const keyEntry = annotationsIn(bytes, sections).find((entry) => isNamed(entry, PARTITION_KEY));
  const inner = ({ valueStart, end }: Section): SentEvent =>
    readEvent(bytes, sectionsOf(bytes, contentStart(bytes, valueStart), end), keyEntry);
  const events = format === 0 ? [readEvent(bytes, sections)] : sections.filter(({ code }) => code === DATA).map(inner);
  return { partitionKey: entryValue(keyEntry)?.toString() || undefined, events };
}

/** An event with no key of its own takes its batch's. */
export function readEvent(bytes: Buffer, sections: readonly Section[], batchKey?: Buffer): SentEvent {
  const [first] = sections;
  const annotations = annotationsIn(bytes, sections);
  if (batchKey && !annotations.some((entry) => isNamed(entry, PARTITION_KEY))) annotations.push(batchKey);
  const end = sections.at(-1)?.end ?? 0;
  return {
    header: first?.code === HEADER ? bytes.subarray(first.start, first.end) : undefined,
    annotations,
    rest: bytes.subarray(sections.find(({ code }) => code > MESSAGE_ANNOTATIONS)?.start ?? end, end),
  };
}

export function annotationOf(event: SentEvent | undefined, name: string): unknown {
  return entryValue(event?.annotations.find((entry) => isNamed(entry, Buffer.from(name))));
}

function annotationsIn(bytes: Buffer, sections: readonly Section[]): Buffer[] {
  const section = sections.find(({ code }) => code === MESSAGE_ANNOTATIONS);
  const entries: Buffer[] = [];
  if (section === undefined) return entries;
  for (let at = itemsStart(bytes, section.valueStart); at < section.end; ) {
    const end = skipValue(bytes, skipValue(bytes, at));
    if (end > section.end) throw new Refusal('amqp:decode-error', 'An annotation runs past the end of its map.');
    const entry = bytes.subarray(at, end);
    if (!STAMPED.some((name) => isNamed(entry, name))) entries.push(entry);
    at = end;
  }
  return entries;
}

function isNamed(entry: Buffer, name: Buffer): boolean {
  const start = contentStart(entry, 0);
  return skipValue(entry, 0) - start === name.length && name.every((byte, index) => entry[start + index] === byte);
}

function entryValue(entry: Buffer | undefined): unknown {
  return entry && types.unwrap(readValue(entry, skipValue(entry, 0)));
}
