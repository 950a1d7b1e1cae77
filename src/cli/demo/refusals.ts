import { lastValueFrom, toArray } from 'rxjs';
import {
  actor,
  type EventHubsSourceOptions,
  filterValue,
  fromEventHubs,
  groupByKey,
  handle,
  memoryCheckpoints,
  type RecordContext,
  type StateReader,
} from '../../index.js';
import { terminalLogger } from '../support/terminal.js';
import { OUTPUT } from './relay.js';

/** The heart of `countRefusals`, for showing. */
export const ACTOR_LISTING: string = `fromEventHubs({ connectionString, eventHub: '${OUTPUT}', checkpoints }).pipe(
  filterValue((record) => record.get('$.properties.httpStatusCode') === 403),
  groupByKey('$.resourceId'),
  actor({
    name: 'refusals',
    initial: () => 0,
    onRecord(count, _record, { key, emit }) {
      if (count === 100) emit(key);
      return count + 1;
    },
  }),
  handle(({ value }) => value),
)`;

export interface Refusals {
  /** How many events were read before the restart. */
  readonly restartedAfter: number;
  /** The vaults that refused more than 100 requests. */
  readonly alerts: readonly string[];
  readonly counts: StateReader<number>;
}

/** Counts what each key vault refused, in two runs that share nothing but their store. */
export async function countRefusals(connectionString: string, events: number): Promise<Refusals> {
  // A first run warns that it has no saved position, which is no news here.
  const logger = { ...terminalLogger, warn() {} };
  // Nobody writes to the hub any more, so no event can be on its way.
  const hub = { connectionString, eventHub: OUTPUT, checkpoints: memoryCheckpoints(), clockMarginMs: 0, logger };
  const restartedAfter = Math.ceil(events / 2);
  const first = await run({ ...hub, stopAfterEvents: restartedAfter });
  const second = await run({ ...hub, stopWhenCaughtUp: true });
  return { restartedAfter, alerts: [...first.alerts, ...second.alerts], counts: second.counts };
}

async function run(options: EventHubsSourceOptions): Promise<Omit<Refusals, 'restartedAfter'>> {
  const source = fromEventHubs(options);
  const alerts = source.pipe(
    filterValue((record) => record.get('$.properties.httpStatusCode') === 403),
    groupByKey('$.resourceId'),
    actor({
      name: 'refusals',
      initial: () => 0,
      onRecord(count, _record, { key, emit }: RecordContext<string>) {
        if (count === 100) emit(key);
        return count + 1;
      },
    }),
    handle(({ value }) => value),
  );
  return { alerts: await lastValueFrom(alerts.pipe(toArray())), counts: source.state('refusals') };
}
