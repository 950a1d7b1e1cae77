import { isatty } from 'node:tty';
import { Command } from 'commander';
import { expect, it, onTestFinished, vi } from 'vitest';
import { addMonitorFlags, startMonitor } from '../../../src/cli/monitor/monitor.js';
import { read } from '../../../src/cli/monitor/readings.js';
import { groupByKey, memoryCheckpoints } from '../../../src/index.js';
import { gate, watch } from '../../helpers/pipeline.js';
import { until } from '../../helpers/until.js';
import { counting } from '../../operators/stateful/support.js';
import { startHub } from '../../telemetry/hub.js';

// Node cannot open a pseudo-terminal by itself.
vi.mock('node:tty', async (original) => ({ ...(await original<object>()), isatty: vi.fn() }));

/** What the monitor prints of a source in its first 30 seconds, with one line logged at each of two levels. */
async function printed(source, { args = [], isTerminal = false, term = 'xterm' } = {}) {
  const flags = addMonitorFlags(new Command()).parse(args, { from: 'user' }).opts();
  let text = '';
  vi.mocked(isatty).mockReturnValue(isTerminal);
  vi.stubEnv('TERM', term);
  vi.stubEnv('OTEL_SDK_DISABLED', 'true');
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  const write = vi.spyOn(process.stderr, 'write').mockImplementation((chunk) => {
    text += chunk;
    return true;
  });
  try {
    const monitor = await startMonitor(flags, () => [read(source)]);
    monitor.logger.info({}, 'A detail.');
    monitor.logger.warn({}, 'A warning.');
    vi.advanceTimersByTime(30_000);
    await monitor.close();
    return text;
  } finally {
    write.mockRestore();
    vi.useRealTimers();
    vi.unstubAllEnvs();
  }
}

const linesOf = (text) =>
  text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

/** A source that has read three events, over two partitions, and settled none. */
async function behind() {
  const { hub, source } = await startHub({ hubs: { in: 2 } });
  hub.publish('in', ['1', '2'], { partitionId: '0' });
  hub.publish('in', ['3'], { partitionId: '1' });
  const records = source();
  const run = watch(records);
  await until(() => run.outputs.length === 3);
  return records;
}

it('draws the table on a terminal, under warnings in plain text', async () => {
  const text = await printed(await behind(), { isTerminal: true });
  expect(text).toContain('ev/s');
  expect(text).toContain(' A warning.\n');
  expect(text).not.toMatch(/A detail|"level"|progress/);
});

it.each([
  ['off a terminal', {}],
  ['with --no-table', { isTerminal: true, args: ['--no-table'] }],
  ['on a dumb terminal', { isTerminal: true, term: 'dumb' }],
])('writes JSON lines, and progress, %s', async (_name, setting) => {
  expect(linesOf(await printed(await behind(), setting))).toMatchObject([
    { level: 'info', msg: 'A detail.' },
    { level: 'warn', msg: 'A warning.' },
    { type: 'progress', source: 'in', status: 'healthy', inFlight: 3, lagEvents: 3 },
  ]);
});

it('leaves the lag out of progress until it is known for every partition', async () => {
  const { source } = await startHub({ hubs: { in: 2 } });
  const store = memoryCheckpoints();
  const answer = gate();
  onTestFinished(() => answer.open());
  const takeOver = store.takeOver.bind(store);
  const asked = vi.spyOn(store, 'takeOver').mockImplementation((key) => answer.opened.then(() => takeOver(key)));
  const records = source({ checkpoints: store });
  const progress = async () => linesOf(await printed(records)).find(({ type }) => type === 'progress');
  expect(await progress()).not.toHaveProperty('lagEvents');

  watch(records);
  await until(() => asked.mock.calls.length === 2);
  expect(await progress()).not.toHaveProperty('lagEvents');

  answer.open();
  await until(() => records.snapshot().partitions.every(({ state }) => state === 'reading'));
  expect(await progress()).toHaveProperty('lagEvents', 0);
});

it('has the state in progress, if the pipeline keeps any', async () => {
  const { hub, source } = await startHub();
  hub.publish('in', ['{"key":"a"}', '{"key":"b"}']);
  const records = source();
  watch(records.pipe(groupByKey('$.key'), counting({ gapMs: 3_600_000 })));
  await until(() => records.snapshot().steps[0].keys === 2 && records.snapshot().clockLagMs !== undefined);
  const stateOf = async (watched) => linesOf(await printed(watched)).find(({ type }) => type === 'progress').state;
  const measured = { bytes: expect.any(Number), clockLagMs: expect.any(Number) };
  expect(await stateOf(records)).toEqual({ keys: 2, timers: 2, late: 0, isStandingBy: false, ...measured });
  expect(await stateOf(await behind())).toBeUndefined();
});
