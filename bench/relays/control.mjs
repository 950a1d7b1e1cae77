// What every Node relay shares with the bench. A cold start pays for all that is loaded here, so that is little.
import '../../test/helpers/loopback-only.mjs';

export const job = JSON.parse(process.env.BENCH_JOB);

/** No fault is injected, so any error means that the run is not the one intended. */
export function fail(error) {
  console.error(error);
  process.exit(1);
}

/** How rxhub reaches the job's hubs. */
export const connection = {
  connectionString: job.connectionString,
  ...(job.ca && { tls: { ca: job.ca } }),
  ...(job.kafka && { protocol: 'kafka', brokers: job.kafka.brokers }),
};

let profiler;
const REQUESTS = {
  cpu() {},
  async 'start-profile'() {
    profiler = new (await import('node:inspector/promises')).Session();
    profiler.connect();
    await profiler.post('Profiler.enable');
    await profiler.post('Profiler.start');
  },
  async 'save-profile'(path) {
    const { profile } = await profiler.post('Profiler.stop');
    await (await import('node:fs/promises')).writeFile(path, JSON.stringify(profile));
  },
};

/**
 * Answers the bench until it goes away: with a request's own number if it gives one, or else with the CPU time. The
 * bench waits for each answer, so a read holds one request.
 */
export function serve(ownRequests = {}) {
  const requests = { ...REQUESTS, ...ownRequests };
  process.stdin.on('end', () => process.exit());
  process.stdin.on('data', async (line) => {
    const [name, ...words] = line.toString().trimEnd().split(' ');
    const answer = await requests[name](words.join(' '));
    const { user, system } = process.cpuUsage();
    process.stdout.write(`${answer ?? user + system}\n`);
  });
}
