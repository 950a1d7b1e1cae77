// Every step, on large and on small records, through the library and through `rxhub run`.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { APP } from '../cases.mjs';
import { comparable, eventsFor, packingOf, writeTable } from '../steps/inputs.mjs';
import { KINDS } from '../steps/kinds.mjs';
import { libraryCase, loadRxhub, outputFor, recordsOf, textAt } from '../steps/library.mjs';
import { plainLoop } from '../steps/plain.mjs';
import { STEPS } from '../steps/steps.mjs';

const PLAIN_SCRIPT = fileURLToPath(new URL('../steps/plain-script.mjs', import.meta.url));
/** A process takes five times as long to measure, and mostly repeats what the library shows. */
const USUAL_IN_CLI = ['set/iot', 'remove/sign-ins', 'window/iot', 'wrap/iot', 'envelope/iot'];

export default Object.entries(STEPS).flatMap(([name, step]) =>
  (step.kinds ?? Object.keys(KINDS)).flatMap((kind) => [
    ...(step.library ? [throughLibrary(name, step, kind)] : []),
    ...(step.config ? [throughCli(name, step, kind)] : []),
  ]),
);

function throughLibrary(name, step, kind) {
  const common = libraryCase(name, step, kind);
  return {
    ...common,
    prepare: (setting) => ({ ...common.prepare(setting), table: writeTable(kind, setting) }),

    async ours({ events, table }, turn) {
      const rxhub = await loadRxhub();
      const { kept, write } = outputFor(turn);
      const operators = [await step.library(rxhub, { ...KINDS[kind], table })].flat();
      await (await recordsOf(events, step, kind)).pipe(...operators).forEach((record) => {
        write(record.value.bytes ?? Buffer.from(rxhub.stringify(record.value)));
        record.ack();
      });
      return kept;
    },

    async baseline({ events, table }, turn) {
      const { kept, write } = outputFor(turn);
      const fields = { ...KINDS[kind], table, source: 'values' };
      const { take, end } = await plainLoop(step, fields, (json) => write(Buffer.from(json)));
      for (let index = 0; index < events.count; index++) {
        if (step.isAsync) await take(textAt(events, index));
        else take(textAt(events, index));
      }
      end();
      return kept;
    },
  };
}

function throughCli(name, step, kind) {
  const { against, goal, covers } = libraryCase(name, step, kind);
  return {
    name: `${name}/${kind}/cli`,
    through: 'process',
    against: `a script: ${against}`,
    size: KINDS[kind].processSize,
    goal,
    covers,
    isExtra: !USUAL_IN_CLI.includes(`${name}/${kind}`),

    prepare(setting) {
      const [path, config] = ['events.ndjson', 'config.yaml'].map((file) => join(setting.folder, file));
      const table = writeTable(kind, setting);
      const split = packingOf(step, kind) === 'batches' ? ['splitRecords'] : [];
      const steps = [...split, step.config({ ...KINDS[kind], table })].flat();
      const sources = { events: { type: 'file', path, steps } };
      writeFileSync(path, `${eventsFor(step, kind, setting).join('\n')}\n`);
      // JSON is YAML.
      writeFileSync(config, JSON.stringify({ version: 1, sources, sinks: { out: { type: 'stdout' } } }));
      return { path, config, table };
    },

    ours: ({ config }) => ({ args: [APP, 'run', config] }),
    baseline: ({ path, table }) => ({ args: [PLAIN_SCRIPT, name, kind, path, table] }),
    outputOf: (stdout) => comparable(step, stdout.toString().split('\n').slice(0, -1)),
  };
}
