import { count, first, ignoreElements, lastValueFrom, merge, type Observable, switchMap, take, tap, timer } from 'rxjs';
import type { Counts } from '../../engine/status.js';
import { RxhubError } from '../../support/errors.js';
import { counted } from '../../support/units.js';
import { type LocalHub, startLocalHub } from '../../testing/index.js';
import { startMonitor } from '../monitor/monitor.js';
import { read, type Watched } from '../monitor/readings.js';
import { byteSize, clip, exact, type Paint, paintFor } from '../support/format.js';
import { type Arrival, audit, auditRefusals, readBack } from './audit.js';
import { type Feed, feedFromFiles, sampleFeed } from './feed.js';
import { ACTOR_LISTING, countRefusals, type Refusals } from './refusals.js';
import { INPUT, LISTING, OUTPUT, relay } from './relay.js';
import { Waterfall } from './waterfall.js';

interface Outcome {
  readonly counts: Counts;
  readonly batches: number;
  readonly rejections: readonly string[];
}

const PARTITIONS = 4;
/** Events arrive over a second and a half, as from a live service, so that there is something to watch. */
const TICKS = 20;
const TICK_MS = 75;
const SHOWN_REJECTIONS = 3;

export async function runDemo(paths: readonly string[], isTraced: boolean = false): Promise<void> {
  const feed = paths.length > 0 ? await feedFromFiles(paths) : sampleFeed();
  const sizes = feed.events.map(({ body }) => body.length);
  const hub = await startLocalHub({
    hubs: { [INPUT]: PARTITIONS, [OUTPUT]: PARTITIONS },
    // A file may be one document, larger than the service would take.
    maxMessageBytes: sizes.reduce((limit, size) => Math.max(limit, size + 4096), 2 ** 20),
  });
  try {
    const waterfall = isTraced ? new Waterfall() : undefined;
    section('A relay from one event hub to another, both on this machine', asCode(LISTING));
    const bytes = byteSize(sizes.reduce((sum, size) => sum + size));
    section('Running it');
    mark(true, `Started a local hub on ${hub.namespace}, with ${PARTITIONS} partitions in and ${PARTITIONS} out`);

    const { counts, batches, rejections } = await runRelay(hub, feed, waterfall);
    mark(true, `Published ${counted(feed.events.length, 'event')} (${bytes}) of ${feed.description}`);
    mark(true, `Relayed ${counted(counts.delivered, 'record')} in ${counted(batches, 'batch', 'batches')}`);
    if (counts.repaired + counts.rejected > 0) {
      mark(true, `Of the bad records, repaired ${exact(counts.repaired)} and set ${exact(counts.rejected)} aside`);
    }
    for (const rejection of rejections) console.log(`${INDENT}  ${paint('dim', clip(rejection, width - 2))}`);

    const [arrivals, refusals] = await Promise.all([
      readBack(hub.connectionString, OUTPUT),
      // Only the sample is known to have a key vault's logs.
      paths.length === 0 ? countRefusals(hub.connectionString, counts.delivered) : undefined,
    ]);
    if (arrivals.length > 0) section(`Some of what is in '${OUTPUT}' now`, samplesOf(arrivals));
    if (refusals) showActors(refusals);
    const findings = [...audit(feed, counts, arrivals), ...(refusals ? [auditRefusals(refusals, arrivals)] : [])];
    section('Does it add up?');
    for (const { holds, text } of findings) mark(holds, text);
    if (waterfall) section('One batch, from receipt to checkpoint', waterfall.lines(width, paint));
    else console.log(paint('dim', '\nNext: rxhub demo --trace, rxhub demo YOUR-LOGS.json, or rxhub --help'));
    if (!findings.every(({ holds }) => holds)) throw new RxhubError('demo-failed', 'The counts do not add up.');
  } finally {
    await hub.close();
  }
}

async function runRelay(hub: LocalHub, { events }: Feed, spanProcessor: Waterfall | undefined): Promise<Outcome> {
  const watched: Watched[] = [];
  // On a terminal the page tells of the bad records, and the waterfall of the retry.
  const logLevel = process.stderr.isTTY ? 'error' : 'info';
  const monitor = await startMonitor({ logLevel }, () => watched.map(read), { spanProcessor });
  try {
    const { source, receipts } = relay(hub.connectionString, events.length, monitor.logger);
    const rejections: string[] = [];
    watched.push(source);
    source.events.subscribe((event) => {
      if (event.type !== 'rejected' || rejections.length === SHOWN_REJECTIONS) return;
      const { properties, partitionId, sequenceNumber } = event.origin;
      rejections.push(`${properties.from ?? `partition ${partitionId}, event ${sequenceNumber}`}: ${event.reason}`);
    });
    const publishing = source.events.pipe(
      first(({ type }) => type === 'started'),
      switchMap(() => publishOverTime(hub, events, spanProcessor !== undefined)),
    );
    const batches = await lastValueFrom(merge(publishing, receipts).pipe(count()));
    return { counts: source.snapshot().counts, batches, rejections };
  } finally {
    await monitor.close();
  }
}

/** With `withFault`, the hub throttles one send halfway, so that a trace has a retry to show. */
function publishOverTime(hub: LocalHub, events: Feed['events'], withFault: boolean): Observable<never> {
  const perTick = Math.ceil(events.length / TICKS);
  const ticks = Math.ceil(events.length / perTick);
  return timer(0, TICK_MS).pipe(
    take(ticks),
    tap((tick) => {
      if (withFault && tick === Math.floor(ticks / 2)) hub.faults.throttle({ times: 1 });
      hub.publish(INPUT, events.slice(tick * perTick, (tick + 1) * perTick));
    }),
    ignoreElements(),
  );
}

// The demo's story, on stdout.
const INDENT = '  ';
const SHOWN_RECORDS = 3;
const paint: Paint = paintFor(process.stdout);
/** What is left of a line after the indent. */
const width: number = (process.stdout.columns || 80) - INDENT.length;

function section(title: string, lines: readonly string[] = []): void {
  console.log(`\n${paint('bold', title)}`);
  for (const line of lines) console.log(INDENT + line);
}

function mark(holds: boolean, text: string): void {
  console.log(`${INDENT}${holds ? paint('green', '✓') : paint('red', '✗')} ${clip(text, width - 2)}`);
}

function asCode(listing: string): string[] {
  return listing.split('\n').map((line) => paint('cyan', line));
}

function showActors({ restartedAfter, alerts, counts }: Refusals): void {
  section('An actor for each key vault counts the requests that it refused', asCode(ACTOR_LISTING));
  console.log();
  mark(true, `Stopped it after ${counted(restartedAfter, 'event')}, and started it again from its stored state`);
  for (const key of alerts) mark(true, `Alert for ${shorten(key)}, now at ${counts.get(key)}`);
}

/** Taken at even steps, so that they differ. */
function samplesOf(arrivals: readonly Arrival[]): string[] {
  const step = Math.ceil(arrivals.length / SHOWN_RECORDS);
  return arrivals
    .filter((_, index) => index % step === 0)
    .flatMap(({ partitionId, key, body }) => {
      const label = key === undefined ? 'no key' : `key ${shorten(key)}`;
      return [paint('dim', clip(`partition ${partitionId}, ${label}`, width)), clip(body, width)];
    });
}

/** A resource id says most at its end. */
function shorten(key: string): string {
  const parts = key.split('/');
  return parts.length > 4 ? `…/${parts.slice(-3).join('/')}` : key;
}
