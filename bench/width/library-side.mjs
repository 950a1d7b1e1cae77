// One side of a library case. In a shared process each side would collect the other's garbage.
import '../../test/helpers/loopback-only.mjs';
import { writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { serve } from '../../dist/cli/bench/harness/child.js';
import { ownCpuUs } from '../../dist/cli/bench/harness/usage.js';
import { casesIn } from './cases.mjs';

const PROFILED_MS = 1500;

let work;
let inputs;

serve({
  async load(file, name, side, given) {
    work = (await casesIn(file)).find((each) => each.name === name)[side];
    inputs = given;
  },

  async run(size, turn) {
    const beforeUs = ownCpuUs();
    const output = await work(inputs[size], turn);
    return { cpuUs: ownCpuUs() - beforeUs, output: turn.isChecked ? output : undefined };
  },

  ...profiling(),
});

function profiling() {
  const session = new Session();
  let startedAt;
  return {
    async startProfile() {
      session.connect();
      await session.post('Profiler.enable');
      await session.post('Profiler.start');
      startedAt = performance.now();
    },
    hasProfile: () => performance.now() - startedAt > PROFILED_MS,
    async saveProfile(path) {
      writeFileSync(path, JSON.stringify((await session.post('Profiler.stop')).profile));
    },
  };
}
