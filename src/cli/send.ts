import { type Command, Option } from 'commander';
import { identity, pipe } from 'rxjs';
import { groupByKey } from '../operators/group-by-key.js';
import { splitRecords } from '../operators/split-records.js';
import { payloadStep, type RecordOperator } from '../operators/step.js';
import { Container, type Member } from '../records/edits/container.js';
import { ENCODINGS, type Encoding } from '../records/encodings/options.js';
import { locate, Name } from '../records/outline.js';
import { type Payload, recordOf } from '../records/payload.js';
import { outlinedJsonOf } from '../records/stringify.js';
import { toEventHubs } from '../sinks/event-hubs/to-event-hubs.js';
import { addDeadLetterFlag, addInputFlags, checkingJson, type InputFlags, inputsOf } from './support/file-job.js';
import { fieldPath, nameAndValue, names, oneOf } from './support/flag-values.js';
import { addRulesFlag, type RulesFlags, splitLimitsOf } from './support/rules-flag.js';
import { addSendingFlags, inBatchesTo, type SendingFlags, sendInputs, sinkOptionsOf } from './support/sending.js';

interface Flags extends InputFlags, RulesFlags, SendingFlags {
  readonly fields?: string[];
  readonly key?: string;
  readonly partitionKey?: string;
  readonly partitionId?: string;
  readonly bodyEncoding?: Encoding;
  readonly contentType?: string;
  readonly property?: Record<string, string>;
}

const DETAILS = `
Without --rules, a .json file is read as json-array, and .ndjson and .jsonl as
json. A CSV row is sent as JSON. A record that lacks one of --fields is rejected.

--concurrency is 1 by default, which keeps the file's order. With --key it is 64,
and each key keeps its order.

Ctrl-C sends what has been read, and a second one stops at once. No position is
kept, so running the command again sends everything again.`;

export function define(command: Command): void {
  const key = new Option('--key <field>', "each event's partition key: a field's name, or a path such as $.a.b");
  addRulesFlag(command, 'none', true)
    .option('--fields <name,…>', 'send only these fields of each record', names)
    .addOption(key.argParser(fieldPath).conflicts(['partitionKey', 'partitionId']))
    .option('--partition-key <text>', 'one partition key for all events')
    .option('--partition-id <id>', 'one partition for all events')
    .option('--body-encoding <name>', 'how to write each body, such as ion (default: as read)', oneOf(ENCODINGS))
    .option('--content-type <type>', "each event's content type")
    .option('--property <name=value>', 'a property for each event; may be repeated', nameAndValue);
  addSendingFlags(addInputFlags(addDeadLetterFlag(command))).action(send);
  command.addHelpText('after', DETAILS);
}

async function send(paths: readonly string[], flags: Flags): Promise<void> {
  const { rules, key, fields, partitionKey, partitionId, contentType, property: properties } = flags;
  const event = { partitionKey, partitionId, contentType, properties, encoding: flags.bodyEncoding };
  const sink = toEventHubs({ ...sinkOptionsOf(flags), ...event });
  // The rules salvage the sound records of a damaged document, so with them it must not be rejected as it is read.
  const inputs = inputsOf([...paths, ...(rules?.files ?? [])], flags).map(rules ? identity : checkingJson);
  const limits = splitLimitsOf(flags.maxEventBytes);
  const splitting: RecordOperator<Payload> = rules ? splitRecords(rules.names, limits) : identity;
  const grouping: RecordOperator<Payload> = key === undefined ? identity : groupByKey(key);
  const picking: RecordOperator<Payload> = fields ? pickFields(fields) : identity;
  // Records with no key keep the file's order only if one batch is sent at a time.
  const sending = inBatchesTo(sink, flags, key === undefined ? 1 : undefined);
  await sendInputs(inputs, flags, pipe(splitting, grouping, picking, sending));
}

/** Keeps the named fields, in that order and with their digits. A record that lacks one is rejected: it may be a typo. */
function pickFields(names: readonly string[]): RecordOperator<Payload> {
  const fields = names.map((name) => new Name(name));
  return payloadStep('--fields', (record) => {
    const json = outlinedJsonOf(record.value);
    const members: Member[] = [];
    for (const field of fields) {
      const value = locate(json, [field]);
      if (!value) return record.reject(`The record has no field ${JSON.stringify(field.text)}, which --fields names.`);
      members.push([field, value]);
    }
    return record.replace(recordOf(Container.ofMembers(members)));
  });
}
