// The ways to run one side of a case. All have Node's default flags.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { Child } from '../../dist/cli/bench/harness/child.js';

const REPORT_CPU = fileURLToPath(new URL('report-cpu.cjs', import.meta.url));

class LibrarySide {
  static isWarm = true;

  constructor(benchCase, side, inputs) {
    this.child = new Child(`The process of ${side}`, new URL('library-side.mjs', import.meta.url), { execArgv: [] });
    this.ready = this.child.call('load', benchCase.file, benchCase.name, side, inputs);
  }

  run(size, turn) {
    return this.child.call('run', size, turn);
  }

  async profile(path, takeTurn) {
    await this.child.call('startProfile');
    while (!(await this.child.call('hasProfile'))) await takeTurn();
    await this.child.call('saveProfile', path);
  }

  close() {
    return this.child.close();
  }
}

class ProcessSide {
  static isWarm = false;
  #flags = [];

  constructor(benchCase, side, inputs) {
    this.commandFor = (size, turn) => benchCase[side](inputs[size], turn);
  }

  async run(size, turn) {
    const { args, stdin, env } = await this.commandFor(size, turn);
    // A file, since to empty a pipe would take a core from the process.
    const stdout = `${turn.folder}.stdout`;
    const files = [stdin ? openSync(stdin) : 'ignore', openSync(stdout, 'w')];
    const child = spawn(process.execPath, ['--require', REPORT_CPU, ...this.#flags, ...args], {
      cwd: turn.folder,
      env: { ...process.env, ...env },
      stdio: [...files, 'pipe', 'pipe'],
    });
    for (const file of files) if (file !== 'ignore') closeSync(file);
    const [said, cpuUs, [code, signal]] = await Promise.all([
      text(child.stderr),
      text(child.stdio[3]),
      once(child, 'close'),
    ]);
    if (code !== 0) throw new Error(`The process of ${turn.side} ended (${signal ?? `exit code ${code}`}).\n${said}`);
    return { cpuUs: Number(cpuUs), output: turn.isChecked ? readFileSync(stdout) : undefined };
  }

  async profile(path, takeTurn) {
    this.#flags = ['--cpu-prof', `--cpu-prof-dir=${dirname(path)}`, `--cpu-prof-name=${basename(path)}`];
    await takeTurn();
  }

  close() {}
}

/** For a run that times nothing, and so needs no process. */
class InlineSide {
  constructor(benchCase, side, inputs) {
    this.run = async (size, turn) => ({ output: await benchCase[side](inputs[size], turn) });
  }

  close() {}
}

export function sideFor({ through }, isTimed) {
  if (through === 'process') return ProcessSide;
  return isTimed ? LibrarySide : InlineSide;
}
