import { vi } from 'vitest';
import { main } from '../../src/cli/main.js';

/** As `rxhub` in support/process.ts, without the cost of a process: for runs that need no stdin and no signal. */
export async function rxhubInProcess(args, { env = {}, cwd = process.cwd() } = {}) {
  const output = { stdout: '', stderr: '' };
  const spies = ['stdout', 'stderr'].map((name) =>
    vi.spyOn(process[name], 'write').mockImplementation((data, done) => {
      output[name] += data;
      done?.();
      return true;
    }),
  );
  spies.push(vi.spyOn(console, 'error').mockImplementation((line) => process.stderr.write(`${line}\n`)));
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const before = process.cwd();
  process.chdir(cwd);
  try {
    await main(['node', 'rxhub', ...args.map(String)]);
    return { code: process.exitCode ?? 0, ...output };
  } finally {
    process.exitCode = undefined;
    process.chdir(before);
    vi.unstubAllEnvs();
    for (const spy of spies) spy.mockRestore();
  }
}
