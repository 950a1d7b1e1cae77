// What a process costs before it has any work: the import, and the start of each command.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { APP } from '../cases.mjs';

const COMMANDS = 'demo hub split run check send tail lag checkpoints state bench replay'.split(' ');
const script = (name) => fileURLToPath(new URL(`../start/${name}`, import.meta.url));

const imports = Object.entries({ esm: 'import.mjs', commonjs: 'require.cjs' }).map(([format, name]) => ({
  name: `start/import/${format}`,
  through: 'process',
  against: 'importing the JS SDK',
  goal: 1,
  ours: () => ({ args: [script(name), 'rxhub', 'fromEventHubs'] }),
  baseline: () => ({ args: [script(name), '@azure/event-hubs', 'EventHubConsumerClient'] }),
}));

/** A command's own help loads all that the command starts with, and does none of its work. */
function help(name, command, goal) {
  const args = [APP, ...command, '--help'];
  return {
    name,
    through: 'process',
    against: 'a script that prints the same text',
    goal,
    prepare: ({ folder }) => written(join(folder, 'help.txt'), execFileSync(process.execPath, args)),
    ours: () => ({ args }),
    baseline: (path) => ({ args: [script('print.cjs'), path] }),
  };
}

function tinyFile(command, goal, argumentFor) {
  const records = [1, 2, 3].map((id) => ({ id, category: 'AuditEvent' }));
  return {
    name: `start/${command}/tiny`,
    through: 'process',
    against: 'a script that parses and prints',
    goal,
    prepare({ folder }) {
      const path = written(join(folder, 'logs.ndjson'), `${JSON.stringify({ records })}\n`);
      return { path, argument: argumentFor(path, folder) };
    },
    ours: ({ argument }) => ({ args: [APP, command, argument] }),
    baseline: ({ path }) => ({ args: [script('split.cjs'), path] }),
  };
}

function configFor(path, folder) {
  const logs = { type: 'file', path, steps: [{ splitRecords: ['azure_records'] }] };
  const config = { version: 1, sources: { logs }, sinks: { out: { type: 'stdout' } } };
  return written(join(folder, 'split.yaml'), JSON.stringify(config));
}

function written(path, content) {
  writeFileSync(path, content);
  return path;
}

export default [
  ...imports,
  help('start/help', [], 0.5),
  tinyFile('split', 0.33, (path) => path),
  tinyFile('run', undefined, configFor),
  ...COMMANDS.map((command) => help(`start/${command}/help`, [command])),
];
