// Preloaded into both sides of a process case, since Node cannot ask what a child has used.
if (require('node:worker_threads').isMainThread) {
  process.on('exit', () => {
    const { user, system } = process.cpuUsage();
    require('node:fs').writeSync(3, String(user + system));
  });
}
