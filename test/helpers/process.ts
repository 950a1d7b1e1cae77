import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

const APP = fileURLToPath(new URL('../../dist/app.js', import.meta.url));

/** A folder that is removed when the test ends. */
export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'rxhub-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Starts Node, and kills it when the test ends. `stdout` and `stderr` grow as it prints. */
export function startNode(args, { input = undefined, env = {}, cwd = undefined } = {}) {
  const child = spawn(process.execPath, args.map(String), { cwd, env: { ...process.env, ...env } });
  const run = {
    child,
    stdout: '',
    stderr: '',
    ended: once(child, 'close').then(([code, signal]) => ({ code, signal, stdout: run.stdout, stderr: run.stderr })),
  };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      run[name] += text;
    });
  }
  // A child that exits without reading its input is for the test to judge.
  child.stdin.on('error', () => {});
  if (input !== undefined) child.stdin.end(input);
  onTestFinished(() => void child.kill('SIGKILL'));
  return run;
}

export const startRxhub = (args, options = {}) => startNode([APP, ...args], options);

/** Runs the CLI to its end. */
export const rxhub = (args, options = {}) => startRxhub(args, { input: '', ...options }).ended;
