import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { peakBytesOf } from '../dist/cli/bench/harness/usage.js';

const KEPT_STDERR_CHARACTERS = 2000;
const ANSWER_TIMEOUT_MS = 120_000;

const alive = new Set();
// A frozen relay cannot see its stdin end.
process.on('exit', () => {
  for (const child of alive) child.kill('SIGKILL');
});

/**
 * A relay, in any language. It finds its job as JSON in BENCH_JOB, answers each line on stdin with the CPU time that it
 * has used in microseconds, and ends when stdin does.
 */
export class RelayProcess {
  #child;
  #lines;
  #stderr = '';
  #ended;

  constructor([command, ...args], job) {
    const child = spawn(command, args, { env: { ...process.env, BENCH_JOB: JSON.stringify(job) } });
    this.#child = child;
    this.#lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    const note = (text) => {
      this.#stderr = (this.#stderr + text).slice(-KEPT_STDERR_CHARACTERS);
    };
    child.on('error', note).stderr.on('data', note);
    child.stdin.on('error', () => {});
    this.#ended = new Promise((resolve) => child.on('close', resolve)).then(() => alive.delete(child));
    alive.add(child);
  }

  get stderr() {
    return this.#stderr.trim();
  }

  /** `work`, unless the relay ends first. */
  whileAlive(work) {
    return Promise.race([work, this.#ended.then(() => Promise.reject(new Error('The relay ended.')))]);
  }

  /** Resolves to its answer, or ends a relay that hangs. Only a Node relay knows other requests: see relays/control.mjs. */
  async ask(request = 'cpu') {
    this.#child.stdin.write(`${request}\n`);
    const deadline = setTimeout(() => this.#child.kill('SIGKILL'), ANSWER_TIMEOUT_MS);
    const answer = this.#lines.next().then((line) => (line.done ? this.#ended : line));
    const { value } = await this.whileAlive(answer).finally(() => clearTimeout(deadline));
    if (!/^\d+$/.test(value)) throw new Error(value === undefined ? 'The relay ended.' : `The relay said: ${value}`);
    return Number(value);
  }

  peakBytes() {
    return peakBytesOf(this.#child.pid);
  }

  freeze() {
    this.#child.kill('SIGSTOP');
  }

  thaw() {
    this.#child.kill('SIGCONT');
  }

  /** Lets it end by itself. */
  async end() {
    this.#child.stdin.end();
    await this.#ended;
  }

  async close() {
    this.#child.kill('SIGKILL');
    await this.#ended;
  }
}
