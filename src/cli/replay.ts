import type { Command } from 'commander';
import { pipe } from 'rxjs';
import { RecordBatch, StandIn, settle } from '../engine/sending/batch.js';
import { type DeadLetter, parseDeadLetter } from '../engine/sending/dead-letter.js';
import type { Sink } from '../engine/sending/sink.js';
import { type Ancestor, type Delivery, describeOrigin, type Origin } from '../engine/tracking/delivery.js';
import { type RecordOperator, step } from '../operators/step.js';
import { isOneValue } from '../protocols/amqp/value-reader.js';
import { NULL_BODY, Payload } from '../records/payload.js';
import { toEventHubs } from '../sinks/event-hubs/to-event-hubs.js';
import { RxhubError } from '../support/errors.js';
import { encodingsOf, type Properties } from '../support/properties.js';
import { sizeOf } from '../support/size.js';
import { addDeadLetterFlag, type InputFlags, inputsOf } from './support/file-job.js';
import { addSendingFlags, inBatchesTo, type SendingFlags, sendInputs, sinkOptionsOf } from './support/sending.js';

type Flags = SendingFlags & Pick<InputFlags, 'deadLetter'>;

/** What is remembered of earlier letters. Past it, the events that were met longest ago are forgotten. */
const MAX_REMEMBERED_BYTES = 128 * 2 ** 20;
const ORIGIN_BYTES = 1000;

/** A dead letter's bytes, and the event that they came in. */
class Replayed extends Payload {
  readonly body: Payload;
  readonly event: Ancestor;

  constructor(bytes: Buffer, { properties, systemProperties }: Origin, { isPart, isNull }: DeadLetter) {
    super(bytes);
    this.body = isNull ? NULL_BODY : this;
    this.event = { value: isPart ? undefined : this.body, properties, systemProperties };
  }
}

export function define(command: Command): void {
  command.argument('[files...]', 'dead-letter files, which are left as they are; none, or -, is standard input');
  addSendingFlags(addDeadLetterFlag(command)).action(replay);
}

async function replay(paths: readonly string[], flags: Flags): Promise<void> {
  const sink = asTheyCame(toEventHubs(sinkOptionsOf(flags)));
  const inputs = inputsOf(paths, flags);
  await sendInputs(inputs, { ...flags, encoding: 'json' }, pipe(openLetters(), inBatchesTo(sink, flags)));
}

/** Has each record inherit from the event in its letter, and not from the line that held the letter. */
function asTheyCame(hub: Sink): Sink<Replayed> {
  return { ...hub, send: ({ records }, context) => hub.send(new RecordBatch(records.map(standIn)), context) };
}

function standIn(record: Delivery<Replayed>): StandIn<Payload> {
  const { value, key, origin } = record;
  const parcel = { value: value.body, key, origin, event: value.event };
  return new StandIn(parcel, { settled: (refusal) => settle(record, refusal) });
}

function openLetters(): RecordOperator<Payload, Replayed> {
  const earlier = new EarlierLetters();
  return step('replay', (record) => {
    const letter = parseDeadLetter(record.value.json());
    const { bytes, key, origin, inEarlierLetter } = letter;
    const whole = earlier.complete(letter);
    // That letter's record makes this one again.
    if (inEarlierLetter.includes('bytes')) return record.drop('filtered');
    if (!bytes) return record.reject(`The dead letter was written without its bytes. See ${describeOrigin(origin)}.`);
    if (![whole.properties, whole.systemProperties].every(isWellEncoded))
      return record.reject('Its amqp member is damaged.');
    record.rekey(key ?? origin.partitionKey);
    return record.replace(new Replayed(bytes, whole, letter));
  });
}

class EarlierLetters {
  readonly #origins: Map<string, Origin> = new Map();
  #bytes: number = 0;

  /** The letter's origin, with the properties that it may have left to an earlier one. */
  complete({ origin, inEarlierLetter }: DeadLetter): Origin {
    const event = [origin.hub, origin.partitionId, origin.sequenceNumber, origin.enqueuedTime.getTime()].join();
    const known = this.#origins.get(event);
    if (inEarlierLetter.length > 0 && !known) {
      const problem = `An earlier letter of its event has the ${inEarlierLetter.join(' and ')} of ${describeOrigin(origin)}.`;
      const cure = 'Put that letter before it, or delete its inEarlierLetter member to do without.';
      throw new RxhubError('invalid-dead-letter', problem, { cure });
    }
    if (!known) this.#bytes += bytesOf(origin);
    this.#origins.delete(event);
    this.#origins.set(event, known ?? origin);
    if (this.#bytes > MAX_REMEMBERED_BYTES) this.#forgetHalf();
    return known && inEarlierLetter.includes('properties') ? known : origin;
  }

  #forgetHalf(): void {
    for (const [event, origin] of this.#origins) {
      if (this.#bytes <= MAX_REMEMBERED_BYTES / 2) return;
      this.#origins.delete(event);
      this.#bytes -= bytesOf(origin);
    }
  }
}

function bytesOf({ properties, systemProperties }: Origin): number {
  return ORIGIN_BYTES + sizeOf([properties, systemProperties]);
}

/** A letter may have been edited, and these bytes go on the wire as they are. */
function isWellEncoded(properties: Properties): boolean {
  return [...encodingsOf(properties).values()].every((hex) => {
    const bytes = Buffer.from(hex, 'hex');
    return 2 * bytes.length === hex.length && isOneValue(bytes);
  });
}
