process.stdout.write(require('node:fs').readFileSync(process.argv[2]));
