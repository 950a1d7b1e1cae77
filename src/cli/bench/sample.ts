// The events that a bench repeats.
import { identity, lastValueFrom, takeWhile, tap } from 'rxjs';
import { groupByKey } from '../../operators/group-by-key.js';
import { readInputs } from '../../sources/files/read-inputs.js';
import type { RxhubError } from '../../support/errors.js';
import { checkingJson, type InputFlags, inputsOf, namingFlag, sourceOptionsOf } from '../support/file-job.js';
import { usageError } from '../support/flag-values.js';
import { byteSize } from '../support/format.js';
import { terminalLogger } from '../support/terminal.js';
import { MAX_SEND_BYTES, type SampleEvent } from './setup.js';
import { APP_PREFIX, standardLog } from './standard-log.js';

export interface Sample {
  readonly name: string;
  readonly events: readonly SampleEvent[];
  /** Whether the file has more. */
  readonly isCut: boolean;
  readonly isMadeUp?: true;
}

export interface SampleFlags extends InputFlags {
  readonly key?: string;
}

/** More would only delay the start. */
const MAX_EVENTS = 100_000;
const MAX_BYTES = 32_000_000;
/** Leaves room for an event's framing and its key. */
const MAX_BODY_BYTES: number = MAX_SEND_BYTES - 1024;

/** Like the `logs` workload of `npm run bench`: 50 logs to an event, from 8 apps. */
export function standardSample(): Sample {
  const logOf = (number: number): object => {
    const time = new Date(Date.UTC(2025, 0, 6) + 7 * number).toISOString();
    return standardLog({ id: String(number), resourceId: APP_PREFIX + (number % 8), time }, number % 251);
  };
  const events = Array.from({ length: 100 }, (_, event): SampleEvent => {
    const records = Array.from({ length: 50 }, (_, index) => logOf(50 * event + index));
    return { body: Buffer.from(JSON.stringify({ records })) };
  });
  return { name: 'made-up Azure logs', events, isCut: false, isMadeUp: true };
}

/** The events that `rxhub send` would make of the file. It refuses the whole for one that could not be sent. */
export async function readSample(path: string, flags: SampleFlags): Promise<Sample> {
  const name = path === '-' ? 'stdin' : path;
  const logger = { ...terminalLogger, error(): void {} };
  const source = readInputs(inputsOf([path], flags).map(checkingJson), { ...sourceOptionsOf(flags), logger });
  const events: SampleEvent[] = [];
  let bytes = 0;
  let refusal: RxhubError | undefined;
  const refuse = (line: string, problem: string, cure?: string): void => {
    refusal ??= usageError(`${name}, line ${line}: ${problem}`, cure);
  };
  const hasRoom = (): boolean => events.length < MAX_EVENTS && bytes < MAX_BYTES;
  let isCut = false;
  source.events.subscribe((event) => event.type === 'rejected' && !isCut && refuse(event.origin.offset, event.reason));
  const reading = source.pipe(
    flags.key === undefined ? identity : groupByKey(flags.key),
    tap((record) => {
      const { value, key } = record;
      isCut = !hasRoom();
      if (!isCut && value.byteLength > MAX_BODY_BYTES) {
        const cure = 'Make smaller ones with rxhub split. For a JSON array, give --encoding json-array.';
        refuse(record.origin.offset, `An event of ${byteSize(value.byteLength)} is more than a hub takes.`, cure);
      }
      if (!isCut) events.push({ body: Buffer.from(value.bytes), ...(key && { partitionKey: key }) });
      bytes += value.byteLength;
      record.ack();
    }),
    takeWhile(() => !isCut && !refusal),
  );
  await lastValueFrom(reading, { defaultValue: undefined }).catch((error: unknown) => {
    throw refusal ?? namingFlag(error);
  });
  if (refusal) throw refusal;
  if (events.length === 0) throw usageError(`${name} has no events.`, 'Give a file with a line of JSON for each.');
  return { name, events, isCut };
}
