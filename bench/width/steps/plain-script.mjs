// What one would write in the place of `rxhub run`: node plain-script.mjs STEP KIND FILE TABLE
import { createReadStream, writeSync } from 'node:fs';
import { KINDS } from './kinds.mjs';
import { plainLoop } from './plain.mjs';
import { STEPS } from './steps.mjs';

const [step, kind, source, table] = process.argv.slice(2);
let output = '';
let rest = '';
const write = (json) => {
  output += `${json}\n`;
};
const { take, end } = await plainLoop(STEPS[step], { ...KINDS[kind], source, table }, write, 1);

for await (const chunk of createReadStream(source, 'utf8')) {
  const lines = (rest + chunk).split('\n');
  rest = lines.pop();
  for (const line of lines) take(line);
  writeSync(1, output);
  output = '';
}
end();
writeSync(1, output);
