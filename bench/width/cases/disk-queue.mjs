// The disk queue beside a direct send to a local hub, from a hub and from a file. Its goal is 1.5 times that CPU.
import { cpSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { lastValueFrom } from 'rxjs';
import { fromEventHubs, fromFile, sendBatches, storeAndForward, toEventHubs } from '../../../dist/index.js';
import { forEachKind, linesOf, saved } from './inputs/files.mjs';
import { bodiesSent, emptyOutput, filledHub } from './inputs/hub.mjs';

const MAX_GROWTH_ON_DISK = 1.3;
const logger = { debug() {}, info() {}, warn() {}, error() {} };

const SOURCES = {
  hub: ({ connectionString }) => fromEventHubs({ connectionString, eventHub: 'in', stopWhenCaughtUp: true, logger }),
  file: ({ path }) => fromFile(path),
};

const hubSink = ({ connectionString }, eventHub) => toEventHubs({ connectionString, eventHub, logger });
const send = (input, sink) => lastValueFrom(SOURCES[input.source](input).pipe(sendBatches(sink)));
const store = (input, path) =>
  send(input, storeAndForward(hubSink(input, 'down'), { path, logger, flushTimeoutMs: 0 }));

async function replay(input, path) {
  const sink = storeAndForward(hubSink(input, 'out'), { path, logger, flushTimeoutMs: 60_000 });
  await sink.open({ signal: new AbortController().signal });
  await sink.close();
}

function checkSize(folder, { bodyBytes }) {
  const bytes = readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0);
  if (bytes > MAX_GROWTH_ON_DISK * bodyBytes) throw new Error(`The queue takes ${bytes} bytes for ${bodyBytes}.`);
}

function casesFrom(source) {
  const usual = source === 'hub' ? ['iot', 'sign-ins'] : [];
  const common = { against: 'a direct send', goal: 1 / 1.5, baseline: (input) => send(input, hubSink(input, 'out')) };
  async function prepare(kind, setting) {
    const lines = linesOf(kind, setting);
    const file = { path: saved(setting, 'in.ndjson', lines), bodyBytes: lines.length - setting.size };
    return { source, ...file, ...(await filledHub(kind, setting)) };
  }
  const down = (kind) => ({
    ...common,
    prepare: (setting) => prepare(kind, setting),
    before: emptyOutput,
    ours: (input, { folder }) => store(input, folder),
    async outputOf(_output, input, { side, folder }) {
      if (side === 'baseline') return bodiesSent(input);
      checkSize(folder, input);
      await replay(input, folder);
      return bodiesSent(input);
    },
  });
  const replaying = (kind) => ({
    ...common,
    async prepare(setting) {
      const input = { ...(await prepare(kind, setting)), queue: join(setting.folder, 'queue') };
      await store(input, input.queue);
      return input;
    },
    before(input, { side, folder }) {
      emptyOutput(input);
      if (side === 'ours') cpSync(input.queue, folder, { recursive: true });
    },
    ours: (input, { folder }) => replay(input, folder),
    outputOf: (_output, input) => bodiesSent(input),
  });
  return [
    ...forEachKind(`queue/down/${source}`, usual, down),
    ...forEachKind(`queue/replay/${source}`, usual, replaying),
  ];
}

export default Object.keys(SOURCES).flatMap(casesFrom);
