// Preloaded. As the process ends, it writes the path of every file that was loaded, as the last line of stderr.
process.once('SIGTERM', () => process.exit());
process.once('exit', () => require('node:fs').writeSync(2, `\n${JSON.stringify(Object.keys(require.cache))}`));
