// The commands that move records, as whole processes on real inputs.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Records } from '../../records/index.mjs';
import { APP } from '../cases.mjs';
import { forEachKind, linesOf, saved } from './inputs/files.mjs';
import { bodiesSent, emptyOutput, filledHub } from './inputs/hub.mjs';

const PER_ENVELOPE = 50;
/** A process needs a larger input than a warm function does, or its start would drown the difference. */
const SCALE = 3;

const plain = (name) => fileURLToPath(new URL(`plain/${name}.mjs`, import.meta.url));
const hubFlags = ({ connectionString }, eventHub) => ['--connection-string', connectionString, '--event-hub', eventHub];

function commandCases(name, usual, caseOf) {
  const asProcess = (kind, size) => ({ through: 'process', size: SCALE * size, ...caseOf(kind) });
  return forEachKind(`cli/${name}`, usual, asProcess);
}

function savedEnvelopes(kind, setting) {
  const records = new Records({ kind, seed: setting.seed });
  const lines = [];
  for (let first = 0; first < setting.size; first += PER_ENVELOPE) {
    lines.push(records.batch(first, Math.min(PER_ENVELOPE, setting.size - first)), Buffer.from('\n'));
  }
  return saved(setting, 'in.ndjson', Buffer.concat(lines));
}

const tail = (kind) => ({
  against: 'the JS SDK',
  goal: 1,
  prepare: (setting) => filledHub(kind, setting),
  ours: (input) => ({ args: [APP, 'tail', '--from-start', '--until-caught-up', ...hubFlags(input, 'in')] }),
  baseline: ({ connectionString, size }) => ({ args: [plain('tail'), connectionString, String(size)] }),
  outputOf: (output) => output.toString().split('\n').sort(),
});

const send = (kind) => ({
  against: 'the JS SDK',
  prepare: async (setting) => ({
    ...(await filledHub(kind, { ...setting, size: 0 })),
    path: saved(setting, 'in.ndjson', linesOf(kind, setting)),
  }),
  before: emptyOutput,
  ours: (input) => ({ args: [APP, 'send', input.path, ...hubFlags(input, 'out')] }),
  baseline: ({ connectionString, path }) => ({ args: [plain('send'), connectionString, path] }),
  outputOf: (_output, input) => bodiesSent(input),
});

const split = (kind) => ({
  against: 'parse and stringify',
  goal: 1,
  prepare: (setting) => savedEnvelopes(kind, setting),
  ours: (path) => ({ args: [APP, 'split', path] }),
  baseline: (path) => ({ args: [plain('split'), path] }),
});

const run = (kind) => ({
  against: 'parse and stringify',
  goal: 1,
  prepare: (setting) => saved(setting, 'in.ndjson', linesOf(kind, setting)),
  ours(path, turn) {
    const config = {
      version: 1,
      sources: { in: { type: 'file', path } },
      sinks: { out: { type: 'file', path: 'out.ndjson' } },
    };
    return { args: [APP, 'run', saved(turn, 'copy.yaml', JSON.stringify(config))] };
  },
  baseline: (path) => ({ args: [plain('split'), path, 'out.ndjson'] }),
  outputOf: (_output, _path, { folder }) => readFileSync(join(folder, 'out.ndjson')),
});

export default [
  ...commandCases('tail', ['sign-ins'], tail),
  ...commandCases('send', ['sign-ins'], send),
  ...commandCases('split', ['sign-ins'], split),
  ...commandCases('run-file', ['iot'], run),
];
