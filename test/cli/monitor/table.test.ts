import { expect, it } from 'vitest';
import { mergeReplicas } from '../../../src/cli/monitor/readings.js';
import { Table } from '../../../src/cli/monitor/table.js';
import { unpainted } from '../../../src/cli/support/format.js';
import { range } from '../../helpers/pipeline.js';

const TERMINAL = { columns: 79, rows: 23 };

const partition = (id, more = {}) => ({
  partitionId: String(id),
  state: 'reading',
  events: 0,
  inFlight: 0,
  lagEvents: 0,
  lagMs: 0,
  ...more,
});
const reading = (partitions, more = {}) => ({
  name: 'logs',
  counts: { events: 0, made: 10, delivered: 6, dropped: 3, rejected: 1, inFlight: 0, abandoned: 0, repaired: 0 },
  sinks: [],
  bufferedBytes: 1536,
  maxBufferBytes: 2 ** 27,
  health: { status: 'healthy', problems: [] },
  partitions,
  steps: [],
  ...more,
});
const draw = (readings, room = TERMINAL) => new Table(unpainted).lines(readings, room, 0);

it('shows rate, lag, records in flight and state', () => {
  const table = new Table(unpainted);
  table.lines([reading([partition(0), partition(1, { events: 900 })])], TERMINAL, 0);
  const stalled = partition(1, { events: 5, stall: 'sink', lagEvents: 1_250_000, lagMs: 720_000, inFlight: 31_000 });
  const lines = table.lines([reading([stalled, partition(0, { events: 500 })])], TERMINAL, 2000);
  expect(lines.map((line) => line.trimEnd())).toEqual([
    'logs  healthy  0 events/s  buffer 1.5 KB of 128 MB',
    'made 10  delivered 6  dropped 3  rejected 1',
    'part   ev/s   lag  age flight state',
    '   0    250     0   0s      0 reading',
    '   1      0 1.25M  12m    31K stalled',
  ]);
});

it('fits 32 partitions, the largest figures and a long name into 80 by 24', () => {
  const huge = { lagEvents: 987_654_321_000, lagMs: 90 * 86_400_000, inFlight: 999_999, state: 'retrying' };
  const counts = { events: 0, made: 9e14, delivered: 9e14, dropped: 9e14, rejected: 9e14, abandoned: 9e14 };
  const health = { status: 'degraded', problems: range(32).map(() => `\u001b[2J\n${'trouble '.repeat(30)}`) };
  const partitions = range(32).map((id) => partition(id, huge));
  const lines = draw([reading(partitions, { name: 'n'.repeat(256), counts, health })]);
  expect(lines.join().match(/retrying/g)).toHaveLength(32);
  expect(lines.length).toBeLessThanOrEqual(23);
  expect(lines.filter((line) => line.length > 79 || /\p{Cc}/u.test(line))).toEqual([]);
});

it('keeps the partitions in most trouble when not all fit, and counts the rest', () => {
  const partitions = range(200).map((id) => partition(id, { lagEvents: id, stall: id === 3 ? 'link' : undefined }));
  const lines = draw([reading(partitions)], { columns: 40, rows: 7 });
  expect(lines.slice(3).map((line) => line.trim().split(/ +/).slice(0, 2).join(' '))).toEqual([
    '3 0',
    '198 0',
    '199 0',
    'and 197',
  ]);
});

it("joins workers' replicas of a source, but not two sources of one name", () => {
  const degraded = { health: { status: 'degraded', problems: ['Slow.'] } };
  const merged = mergeReplicas([
    [reading([partition(0)]), reading([partition(0)])],
    [reading([partition(1)], degraded), reading([])],
  ]);
  expect(merged.map(({ partitions, counts, health }) => [partitions.length, counts.made, health.status])).toEqual([
    [2, 20, 'degraded'],
    [1, 20, 'healthy'],
  ]);
});

const step = (name, keys) => ({ name, keys, bytes: 1024 * keys, timers: 2 * keys, late: 1 });

it('gives state a line, with the clock once that has moved', () => {
  const steps = [step('once', 1500), step('per-minute', 36)];
  const line = 'state 1.5 MB  keys 1,536  timers 3,072  late 2';
  expect(draw([reading([partition(0)], { steps })])[2]).toBe(line);
  expect(draw([reading([partition(0)], { steps, clockLagMs: 3200 })])[2]).toBe(`${line}  clock 3.2s behind`);
});

it('says that a replica stands by, but not of one that is starting or has stopped', () => {
  const lineWhen = (status) => draw([reading([], { steps: [step('once', 0)], health: { status, problems: [] } })])[2];
  expect(['healthy', 'starting', 'stopped'].filter((status) => /standing by/.test(lineWhen(status)))).toEqual([
    'healthy',
  ]);
});

it("sums each step over workers, and takes the slowest worker's clock", () => {
  const [merged] = mergeReplicas([
    [reading([])],
    [reading([partition(0)], { steps: [step('a', 1), step('b', 2)], clockLagMs: 900, eventsBehindClock: 1 })],
    [reading([partition(1)], { steps: [step('a', 10), step('b', 20)], clockLagMs: 5, eventsBehindClock: 2 })],
  ]);
  const steps = [step('a', 11), step('b', 22)].map((sum) => ({ ...sum, late: 2 }));
  expect(merged).toMatchObject({ steps, clockLagMs: 900, eventsBehindClock: 3 });
});
