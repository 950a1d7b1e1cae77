import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { type Command, Option } from 'commander';
import { identity, lastValueFrom } from 'rxjs';
import { mapValue } from '../operators/map-value.js';
import { sendBatches } from '../operators/send-batches.js';
import { splitRecords } from '../operators/split-records.js';
import { EVENT_FORMATS, type EventFormat } from '../records/event-formats.js';
import type { Payload } from '../records/payload.js';
import { CARRIAGE_RETURN, LINE_FEED } from '../records/syntax.js';
import { PAGER_PATIENCE_MS, toStdout } from '../sinks/to-stdout.js';
import { fromEventHubs } from '../sources/from-event-hubs.js';
import { addConnectionFlags, type ConnectionFlags, connectionOf } from './support/connection-flags.js';
import { oneOf, pastMoment, wholeNumber } from './support/flag-values.js';
import { addRulesFlag, type RulesFlags } from './support/rules-flag.js';
import { say, terminalLogger, untilPrinted } from './support/terminal.js';

interface Flags extends ConnectionFlags, RulesFlags {
  readonly fromStart?: true;
  readonly since?: Date;
  readonly untilCaughtUp?: true;
  readonly count?: number;
  readonly consumerGroup?: string;
  readonly format: EventFormat;
}

/** What is read and never shown still counts against the namespace's throughput. */
const BUFFER_BYTES = 8 * 2 ** 20;

const DETAILS = `
Each format prints one line for each event:
  body    The body. JSON that spans lines is compacted, other text with line
          breaks becomes a JSON string, and bytes that are not UTF-8 are printed
          as base64:...
  json    partitionId, offset, sequenceNumber, enqueuedTime, partitionKey,
          properties, systemProperties, and one of body (JSON), text and base64
  splunk  The record of Splunk's event_hubs function, with its body in base64

If a processor holds the consumer group, the service refuses tail. Name another
group with --consumer-group.`;

export function define(command: Command): void {
  const format = oneOf(Object.keys(EVENT_FORMATS) as EventFormat[]);
  command
    .addOption(new Option('--from-start', 'begin with the oldest event').conflicts('since'))
    .option('--since <time>', 'begin this long ago (90s, 1h, 2d), or at a time (2025-06-03T09:15Z)', pastMoment)
    .option('--until-caught-up', 'stop where the hub ended as the command began')
    .option('--count <events>', 'stop after this many events', wholeNumber)
    .option('--consumer-group <name>', 'AMQP: one that no processor holds (default: $Default)')
    .option('--format <name>', "body; json, with the event's position and properties; or splunk", format, 'body');
  addConnectionFlags(addRulesFlag(command, 'none', false)).action(tail);
  command.addHelpText('after', DETAILS);
}

async function tail(flags: Flags): Promise<void> {
  const connection = connectionOf(flags);
  const show = EVENT_FORMATS[flags.format];
  const source = fromEventHubs({
    ...connection,
    dryRun: true,
    // A real Kafka group has offsets, and they would win over the start that was asked for.
    consumerGroup: connection.protocol === 'kafka' ? `rxhub-tail-${randomUUID()}` : flags.consumerGroup,
    startPosition: flags.since ?? (flags.fromStart ? 'earliest' : 'latest'),
    stopWhenCaughtUp: flags.untilCaughtUp,
    stopAfterEvents: flags.count,
    maxBufferBytes: BUFFER_BYTES,
    drainTimeoutMs: PAGER_PATIENCE_MS,
    logger: { ...terminalLogger, info: (fields, message) => isStart(fields) && say(`${message} ${startOf(flags)}`) },
  });
  const receipts = source.pipe(
    flags.rules ? splitRecords(flags.rules.names) : identity,
    mapValue((body, record) => (flags.format === 'body' && isOneLine(body) ? body : show(body, record.origin))),
    sendBatches(toStdout(), { timeoutMs: PAGER_PATIENCE_MS }),
  );
  await untilPrinted(lastValueFrom(receipts, { defaultValue: undefined }));
}

/** Such a body is shown as it is, so it need not be decoded. */
function isOneLine({ bytes }: Payload): boolean {
  return !bytes.includes(LINE_FEED) && !bytes.includes(CARRIAGE_RETURN) && isUtf8(bytes);
}

function isStart(fields: object): boolean {
  return 'type' in fields && fields.type === 'reading';
}

function startOf({ since, fromStart }: Flags): string {
  if (since) return `Starting at ${since.toISOString()}.`;
  if (fromStart) return 'Starting at the oldest event.';
  return 'Starting from now: for earlier events, give --from-start or --since.';
}
