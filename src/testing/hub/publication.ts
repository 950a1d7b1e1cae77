import { contentStart, DATA, MESSAGE_ANNOTATIONS, type Section, sectionsOf } from './amqp/sections.js';
import { PARTITION_KEY, Preamble } from './preamble.js';
import { Refusal } from './refusal.js';

const BATCH_FORMAT = 0x80013700;

/** An event as it was sent, cut where the hub adds to it. */
export interface SentEvent {
  readonly preamble: Preamble;
  /** Properties, body and footer, still encoded. */
  readonly rest: Uint8Array;
}

/** What one send holds. It is stored whole, in one partition. */
export interface Publication {
  readonly partitionKey: string | undefined;
  readonly events: readonly SentEvent[];
}

export function readPublication(bytes: Buffer, format: number): Publication {
  if (format !== 0 && format !== BATCH_FORMAT) throw new Refusal('amqp:not-allowed', `Unknown format ${format}.`);
  const sections = sectionsOf(bytes);
  const whole = readEvent(bytes, sections);
  const partitionKey = whole.preamble.annotation(PARTITION_KEY)?.toString() || undefined;
  if (format === 0) return { partitionKey, events: [whole] };

  const events: SentEvent[] = [];
  for (const { code, valueStart, end } of sections) {
    if (code !== DATA) continue;
    const inner = sectionsOf(bytes, contentStart(bytes, valueStart), end);
    events.push(readEvent(bytes, inner, whole.preamble, events.at(-1)?.preamble));
  }
  return { partitionKey, events };
}

/** The events of a batch mostly begin with the same bytes, and then share what was made of those of the one before. */
export function readEvent(bytes: Buffer, sections: Section[], envelope?: Preamble, previous?: Preamble): SentEvent {
  const start = sections[0]?.start ?? 0;
  const end = sections.at(-1)?.end ?? 0;
  const cut = sections.find(({ code }) => code > MESSAGE_ANNOTATIONS)?.start ?? end;
  return {
    preamble: previous?.wasSentAs(bytes, start, cut) ? previous : new Preamble(bytes.subarray(start, cut), envelope),
    rest: new Uint8Array(bytes.buffer, bytes.byteOffset + cut, end - cut),
  };
}
