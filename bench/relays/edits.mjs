// What dropping one field and setting another costs, beside parsing, editing and stringifying. It needs no hub.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { identity } from 'rxjs';
import { DRY_BUILD } from '../dist/config/assembly/site.js';
import { buildSteps } from '../dist/config/assembly/steps.js';
import { loadConfig } from '../dist/config/load.js';
import { fromValues, mapValue, splitRecords } from '../dist/index.js';
import { Payload } from '../dist/records/payload.js';
import { signIn } from './stage/sign-ins.mjs';
import { summarize } from './statistics.mjs';

const TARGET = 0.5;
const RECORDS = 2000;
const PER_EVENT = 50;
const WARM_UPS = 4;
const ROUNDS = 9;

/** The first has to find its way through `properties`, which is most of a record. */
const DROPS = [
  { path: '$.properties.userAgent', drop: (log) => delete log.properties.userAgent },
  { path: '$.callerIpAddress', drop: (log) => delete log.callerIpAddress },
];

const texts = Array.from({ length: RECORDS }, (_, number) => JSON.stringify(signIn(number)));
const bodies = texts.map((text) => Buffer.from(text));
const events = Array.from({ length: RECORDS / PER_EVENT }, (_, event) =>
  Buffer.from(`{"records":[${texts.slice(event * PER_EVENT, (event + 1) * PER_EVENT)}]}`),
);

const meanBytes = Math.round(bodies.reduce((sum, { length }) => sum + length, 0) / RECORDS);
console.log(
  `Sign-in logs of ${meanBytes} bytes, Node ${process.versions.node}. CPU µs a record, median of ${ROUNDS}.\n`,
);
console.log('| Dropped | How | Edits | Parse, edit, stringify | Ratio (range) | Target |\n|---|---|--:|--:|--:|---|');
for (const { path, drop } of DROPS) {
  const parsing = (record) => {
    const log = JSON.parse(record.toString());
    drop(log);
    log.env = 'prod';
    return Buffer.from(JSON.stringify(log));
  };
  const expected = bodies.map(parsing);
  await compare(path, 'Chained calls, on unscanned bytes', expected, {
    edits: calling((body) => new Payload(body).remove(path).set('$.env', 'prod')),
    parsing: calling(parsing),
  });
  const steps = await stepsOf(`[splitRecords, { remove: ["${path}"] }, { set: { $.env: prod } }]`);
  const sides = { edits: piping(steps), parsing: piping(splitRecords(), mapValue(parsing)) };
  await compare(path, 'YAML steps, after the split', expected, { ...sides, base: piping(splitRecords()) });
  await compare(path, 'YAML steps, with the split and the engine', expected, sides);
}
console.log('\nThe output of both sides was verified, byte for byte.');

function calling(edit) {
  return (take) => {
    for (const body of bodies) take(edit(body));
  };
}

function piping(split, edit = identity) {
  return (take) =>
    fromValues(events, { logger: DRY_BUILD.logger })
      .pipe(split, edit)
      .forEach((record) => {
        take(record.value);
        record.ack();
      });
}

async function stepsOf(list) {
  const folder = mkdtempSync(join(tmpdir(), 'rxhub-bench-'));
  const file = join(folder, 'pipeline.yaml');
  writeFileSync(file, `version: 1\nsources: { in: { type: stdin, steps: ${list} } }\nsinks: { out: { type: stdout } }`);
  const loaded = await loadConfig(file).finally(() => rmSync(folder, { recursive: true }));
  return buildSteps(loaded.config.sources.in.steps, [], { ...loaded, ...DRY_BUILD });
}

/** The sides take turns, so that a machine that drifts moves them alike. `base` is work that both have to do first. */
async function compare(path, how, expected, { edits, parsing, base }) {
  for (const side of [edits, parsing]) await verify(side, expected);
  const rounds = [];
  for (let round = -WARM_UPS; round < ROUNDS; round++) {
    const shared = base ? await cpuOf(base) : 0;
    const [ours, theirs] = [(await cpuOf(edits)) - shared, (await cpuOf(parsing)) - shared];
    if (round >= 0) rounds.push([ours, theirs, ours / theirs]);
  }
  const [ours, theirs, ratio] = [0, 1, 2].map((figure) => summarize(rounds.map((round) => round[figure])));
  const range = `${ratio.median.toFixed(2)} (${ratio.min.toFixed(2)} to ${ratio.max.toFixed(2)})`;
  const verdict = `${TARGET}: ${ratio.median <= TARGET ? 'met' : 'missed'}`;
  console.log(
    `| \`${path}\` | ${how} | ${ours.median.toFixed(1)} | ${theirs.median.toFixed(1)} | ${range} | ${verdict} |`,
  );
}

async function verify(side, expected) {
  const output = [];
  await side((value) => output.push(Buffer.from(value.bytes ?? value)));
  if (output.length !== expected.length || output.some((bytes, number) => !bytes.equals(expected[number]))) {
    throw new Error('The output is wrong.');
  }
}

async function cpuOf(side) {
  const before = process.cpuUsage();
  await side(() => {});
  const { user, system } = process.cpuUsage(before);
  return (user + system) / RECORDS;
}
