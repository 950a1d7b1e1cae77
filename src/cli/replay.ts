import type { Command } from 'commander';
import { type DeadLetter, parseDeadLetter } from '../core/dead-letter.js';
import { describeOrigin, type Properties } from '../core/delivery.js';
import { messageOf } from '../core/errors.js';
import { batchWindow } from '../operators/batch-window.js';
import { sendBatches } from '../operators/send-batches.js';
import { type RecordOperator, step } from '../operators/step.js';
import { Payload } from '../records/payload.js';
import { toEventHubs } from '../sinks/event-hubs/to-event-hubs.js';
import { addDeadLetterFlag, type InputFlags, inputsOf, sourceOptionsOf } from './support/input-flags.js';
import { addSendingFlags, dispatchOptionsOf, type SendingFlags, sendInputs, sinkOptionsOf } from './support/sending.js';

type Flags = SendingFlags & Pick<InputFlags, 'deadLetter'>;
type Id = string | number | Buffer | undefined;

/** A dead letter's bytes, as the body of a new event. */
class Replayed extends Payload {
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
  const sink = toEventHubs<Replayed>({
    ...sinkOptionsOf(flags),
    properties: ({ properties }) => properties,
    // The sink checks these, and rejects a record whose field no event can carry.
    contentType: ({ systemProperties }) => systemProperties.contentType as string | undefined,
    messageId: ({ systemProperties }) => systemProperties.messageId as Id,
    correlationId: ({ systemProperties }) => systemProperties.correlationId as Id,
  });
  await sendInputs(inputsOf(paths, flags), sourceOptionsOf({ ...flags, encoding: 'json' }), (source) =>
    source.pipe(
      openLetters(),
      batchWindow({ maxEvents: flags.maxBatchEvents }),
      sendBatches(sink, dispatchOptionsOf(flags)),
    ),
  );
}

function openLetters(): RecordOperator<Payload, Replayed> {
  return step('replay', (claim, emit) => {
    let letter: DeadLetter;
    try {
      letter = parseDeadLetter(claim.value.json());
    } catch (error) {
      return claim.reject(messageOf(error));
    }
    const { bytes, key, origin } = letter;
    if (!bytes) return claim.reject(`The dead letter was written without its bytes. See ${describeOrigin(origin)}.`);
    claim.key = key ?? origin.partitionKey;
    emit(claim.replace(new Replayed(bytes, revive(origin.properties), revive(origin.systemProperties))));
  });
}

/** JSON has turned each property that was bytes into `{ type: 'Buffer', data }`. */
function revive(properties: Properties): Properties {
  const reviveValue = (value: unknown): unknown => {
    const { type, data } = Object(value);
    return type === 'Buffer' && Array.isArray(data) ? Buffer.from(data) : value;
  };
  return Object.fromEntries(Object.entries(properties).map(([name, value]) => [name, reviveValue(value)]));
}
