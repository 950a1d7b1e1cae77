import type { Command } from 'commander';
import { isOneValue } from '../azure/amqp-encoding.js';
import { type DeadLetter, parseDeadLetter } from '../core/dead-letter.js';
import { type Ancestor, describeOrigin, type Origin } from '../core/delivery.js';
import { RxhubError } from '../core/errors.js';
import { encodingsOf, type Properties } from '../core/properties.js';
import type { Sink } from '../core/sink.js';
import { batchWindow } from '../operators/batch-window.js';
import { sendBatches } from '../operators/send-batches.js';
import { type RecordOperator, step } from '../operators/step.js';
import { Payload } from '../records/payload.js';
import { toEventHubs } from '../sinks/event-hubs/to-event-hubs.js';
import { Leg, sendTo, settle } from '../sinks/leg.js';
import { addDeadLetterFlag, type InputFlags, inputsOf, sourceOptionsOf } from './support/input-flags.js';
import { addSendingFlags, dispatchOptionsOf, type SendingFlags, sendInputs, sinkOptionsOf } from './support/sending.js';

type Flags = SendingFlags & Pick<InputFlags, 'deadLetter'>;

/** An event's letters are written close together, so only the last few events are remembered. */
const MAX_REMEMBERED_EVENTS = 256;

/** A dead letter's bytes, as the body of the event that they came in. */
class Replayed extends Payload implements Ancestor {
  readonly value: Payload = this;

  constructor(
    bytes: Buffer,
    readonly properties: Properties,
    readonly systemProperties: Properties,
  ) {
    super(bytes);
  }
}

export function define(command: Command): void {
  command
    .description('Send dead letters to a hub, with their bytes, keys and properties')
    .argument('[files...]', 'dead-letter files, which are left as they are; none, or -, is standard input');
  addSendingFlags(addDeadLetterFlag(command)).action(replay);
}

async function replay(paths: readonly string[], flags: Flags): Promise<void> {
  const sink = asTheyCame(toEventHubs(sinkOptionsOf(flags)));
  await sendInputs(inputsOf(paths, flags), sourceOptionsOf({ ...flags, encoding: 'json' }), (source) =>
    source.pipe(
      openLetters(),
      batchWindow({ maxEvents: flags.maxBatchEvents }),
      sendBatches(sink, dispatchOptionsOf(flags)),
    ),
  );
}

/** Has each record inherit from the event in its letter, and not from the line that held the letter. */
function asTheyCame(hub: Sink): Sink<Replayed> {
  return {
    ...hub,
    send({ records }, context) {
      const legs = records.map((record) => {
        const { value, key, origin } = record;
        return new Leg({ value, key, origin, event: value }, (refusal) => settle(record, refusal));
      });
      return sendTo(hub, legs, context);
    },
  };
}

function openLetters(): RecordOperator<Payload, Replayed> {
  const earlier = new EarlierLetters();
  return step('replay', (claim, emit) => {
    const letter = parseDeadLetter(claim.value.json());
    const { bytes, key, origin, inEarlierLetter } = letter;
    const { properties, systemProperties } = earlier.complete(letter);
    // That letter's record makes this one again.
    if (inEarlierLetter.includes('bytes')) return claim.drop('filtered');
    if (!bytes) return claim.reject(`The dead letter was written without its bytes. See ${describeOrigin(origin)}.`);
    if (![properties, systemProperties].every(isWellEncoded)) return claim.reject('Its amqp member is damaged.');
    claim.rekey(key ?? origin.partitionKey);
    emit(claim.replace(new Replayed(bytes, properties, systemProperties)));
  });
}

class EarlierLetters {
  readonly #origins: Map<string, Origin> = new Map();

  /** The letter's origin, with the properties that it may have left to an earlier one. */
  complete({ origin, inEarlierLetter }: DeadLetter): Origin {
    const event = origin.id.slice(0, origin.id.lastIndexOf('/'));
    const known = this.#origins.get(event);
    if (inEarlierLetter.length > 0 && !known) {
      const problem = `An earlier letter of its event has the ${inEarlierLetter.join(' and ')} of ${describeOrigin(origin)}.`;
      const cure = 'Put that letter before it, or delete its inEarlierLetter member to do without.';
      throw new RxhubError('invalid-dead-letter', problem, { cure });
    }
    const whole = known && inEarlierLetter.includes('properties') ? known : origin;
    this.#origins.delete(event);
    this.#origins.set(event, whole);
    const [oldest = ''] = this.#origins.keys();
    if (this.#origins.size > MAX_REMEMBERED_EVENTS) this.#origins.delete(oldest);
    return whole;
  }
}

/** A letter may have been edited, and these bytes go on the wire as they are. */
function isWellEncoded(properties: Properties): boolean {
  return [...encodingsOf(properties).values()].every((hex) => {
    const bytes = Buffer.from(hex, 'hex');
    return 2 * bytes.length === hex.length && isOneValue(bytes);
  });
}
