import { vi } from 'vitest';
import { main } from '../../src/cli/main.js';

const SIGNALS = ['SIGTERM', 'SIGINT', 'SIGHUP'] as const;

/** As `rxhub` in helpers/process.ts, without the cost of a process: for runs that need no stdin and no signal. */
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
  spies.push(vi.spyOn(console, 'log').mockImplementation((line) => process.stdout.write(`${line}\n`)));
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const listeners = SIGNALS.flatMap((signal) => process.listeners(signal));
  const before = process.cwd();
  process.chdir(cwd);
  try {
    await main(['node', 'rxhub', ...args.map(String)]);
    return { code: process.exitCode ?? 0, ...output };
  } finally {
    process.exitCode = undefined;
    // Or the flags of this run would hold for the library in later tests.
    Reflect.deleteProperty(globalThis, Symbol.for('rxhub.host'));
    process.chdir(before);
    for (const signal of SIGNALS) {
      for (const listener of process.listeners(signal))
        if (!listeners.includes(listener)) process.off(signal, listener);
    }
    vi.unstubAllEnvs();
    for (const spy of spies) spy.mockRestore();
  }
}
