const { readFileSync } = require('node:fs');

for (const line of readFileSync(process.argv[2], 'utf8').split('\n').filter(Boolean)) {
  for (const record of JSON.parse(line).records) process.stdout.write(`${JSON.stringify(record)}\n`);
}
