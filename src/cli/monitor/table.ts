import type { Health, PartitionSnapshot, PartitionState } from '../../engine/status.js';
import { age, byteSize, clip, compact, exact, type Paint, type Style } from '../support/format.js';
import { keyed, type Reading, type StateSummary, summarizeState } from './readings.js';

export interface Room {
  readonly columns: number;
  readonly rows: number;
}

const WIDTHS = [4, 6, 5, 4, 6];
const HEADINGS = ['part', 'ev/s', 'lag', 'age', 'flight'];
const STATE_WIDTH = 8;
const PANEL_WIDTH = WIDTHS.reduce((sum, width) => sum + width + 1, STATE_WIDTH);
const GUTTER = ' │ ';
/** With more than this, partitions stand side by side. */
const ONE_PANEL_ROWS = 8;
const MAX_PROBLEMS = 2;

const STYLES: Readonly<Record<Health['status'] | PartitionState | 'stalled', Style>> = {
  healthy: 'green',
  reading: 'green',
  starting: 'cyan',
  draining: 'cyan',
  waiting: 'yellow',
  degraded: 'yellow',
  retrying: 'yellow',
  stalled: 'red',
  finished: 'dim',
  stopped: 'dim',
};

/** Lays readings out as lines. It remembers the last few, for the rates. */
export class Table {
  readonly #rates: Rates = new Rates();

  constructor(private readonly paint: Paint) {}

  lines(readings: readonly Reading[], { columns, rows }: Room, nowMs: number): string[] {
    const sources = keyed(readings);
    const totals = sources.flatMap(([key, reading]): [string, number][] => [
      [key, reading.counts.events],
      ...reading.partitions.map(({ partitionId, events }): [string, number] => [`${partitionId} ${key}`, events]),
    ]);
    this.#rates.add(nowMs, new Map(totals));
    const share = { columns, rows: Math.floor(rows / readings.length) };
    return sources.flatMap(([key, reading]) => this.#source(reading, key, share)).slice(0, rows);
  }

  #source(reading: Reading, key: string, { columns, rows }: Room): string[] {
    const { paint } = this;
    const { status, problems } = reading.health;
    const { made, delivered, dropped, rejected, abandoned } = reading.counts;
    const buffer = `${byteSize(reading.bufferedBytes)} of ${byteSize(reading.maxBufferBytes)}`;
    const pace = `${exact(this.#rates.perSecond(key))} events/s  buffer ${buffer}`;
    const name = clip(reading.name, Math.max(8, columns - status.length - pace.length - 4));
    const counts = Object.entries({ made, delivered, dropped, rejected, ...(abandoned > 0 && { abandoned }) });
    const tally = (figure: (count: number) => string): string =>
      counts.map(([label, count]) => `${label} ${figure(count)}`).join('  ');
    const state = summarizeState(reading);
    const summary = [
      `${paint('bold', name)}  ${paint(STYLES[status], status)}  ${pace}`,
      tally(tally(exact).length <= columns ? exact : compact),
      ...(state ? [clip(describeState(state), columns)] : []),
      ...problems.slice(0, MAX_PROBLEMS).map((problem) => paint('yellow', clip(problem, columns))),
    ];
    return [...summary, ...this.#partitions(reading.partitions, key, { columns, rows: rows - summary.length })];
  }

  #partitions(all: readonly PartitionSnapshot[], key: string, { columns, rows }: Room): string[] {
    const mostPanels = Math.max(1, Math.floor((columns + GUTTER.length) / (PANEL_WIDTH + GUTTER.length)));
    const panels = Math.min(mostPanels, Math.ceil(all.length / Math.max(1, Math.min(ONE_PANEL_ROWS, rows - 1))));
    const room = all.length <= panels * (rows - 1) ? all.length : panels * (rows - 2);
    if (room <= 0) return [];
    const shown = all.toSorted(worstFirst).slice(0, room).sort(byId);
    const height = Math.ceil(shown.length / panels);
    const cells = shown.map((partition) => this.#row(partition, key));
    const heading = this.paint('dim', `${align(HEADINGS)} ${'state'.padEnd(STATE_WIDTH)}`);
    const gutter = this.paint('dim', GUTTER);
    const hidden = all.length - shown.length;
    return [
      Array.from({ length: panels }, () => heading).join(gutter),
      ...Array.from({ length: height }, (_, row) => cells.filter((_, index) => index % height === row).join(gutter)),
      ...(hidden > 0 ? [this.paint('dim', `and ${hidden} more, with less lag`)] : []),
    ];
  }

  #row({ partitionId, state, stall, lagEvents, lagMs, inFlight }: PartitionSnapshot, key: string): string {
    const shownState = stall ? 'stalled' : state;
    const figures = align([
      clip(partitionId, 4),
      compact(this.#rates.perSecond(`${partitionId} ${key}`)),
      lagEvents === undefined ? '-' : compact(lagEvents),
      lagMs === undefined ? '-' : age(lagMs),
      compact(inFlight),
    ]);
    return `${figures} ${this.paint(STYLES[shownState], shownState.padEnd(STATE_WIDTH))}`;
  }
}

function describeState({ keys, bytes, timers, late, clockLagMs, isStandingBy }: StateSummary): string {
  if (isStandingBy) return 'standing by, to take over from the replica that has the state';
  const clock = clockLagMs === undefined ? '' : `  clock ${age(clockLagMs)} behind`;
  return `state ${byteSize(bytes)}  keys ${exact(keys)}  timers ${exact(timers)}  late ${exact(late)}${clock}`;
}

function align(cells: readonly string[]): string {
  return cells.map((cell, index) => cell.padStart(WIDTHS[index] ?? 0)).join(' ');
}

function worstFirst(a: PartitionSnapshot, b: PartitionSnapshot): number {
  const trouble = ({ stall, state }: PartitionSnapshot): number => (stall ? 2 : Number(state === 'retrying'));
  return trouble(b) - trouble(a) || (b.lagEvents ?? 0) - (a.lagEvents ?? 0);
}

function byId(a: PartitionSnapshot, b: PartitionSnapshot): number {
  return Number(a.partitionId) - Number(b.partitionId);
}

const WINDOW_MS = 3000;

interface Sample {
  readonly atMs: number;
  readonly totals: ReadonlyMap<string, number>;
}

/** Turns running totals into rates over the last few seconds, since events arrive in bursts. */
class Rates {
  readonly #samples: Sample[] = [];

  add(atMs: number, totals: ReadonlyMap<string, number>): void {
    this.#samples.push({ atMs, totals });
    while (atMs - (this.#samples[1]?.atMs ?? atMs) >= WINDOW_MS) this.#samples.shift();
  }

  perSecond(key: string): number {
    const last = this.#samples.at(-1);
    const total = last?.totals.get(key) ?? 0;
    // A total starts again from zero when its partition is lost and won back.
    const first = this.#samples.find(({ totals }) => (totals.get(key) ?? Number.POSITIVE_INFINITY) <= total);
    if (!first || !last || first.atMs === last.atMs) return 0;
    return ((total - (first.totals.get(key) ?? 0)) * 1000) / (last.atMs - first.atMs);
  }
}
