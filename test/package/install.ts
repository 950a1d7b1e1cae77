import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

// `npm run` and git hooks describe the checkout in these, and a user's shell has none of them.
const OF_THE_CHECKOUT = /^(npm_(package|lifecycle|config_local_prefix)|GIT_(DIR|INDEX_FILE|WORK_TREE)$)/;

/** Resolves to stdout. A failure carries stdout too, where tsc reports. */
export async function run(command, args, cwd, extraEnv = {}) {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !OF_THE_CHECKOUT.test(name)));
  try {
    return (await promisify(execFile)(command, args, { cwd, env: { ...env, ...extraEnv } })).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

/** Makes a repository of the checkout as it stands, with uncommitted changes and nothing built. */
export async function commitCopy(repository) {
  const listed = await run('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], ROOT);
  const paths = listed.split('\0').filter((path) => path && existsSync(join(ROOT, path)));
  for (const path of paths) cpSync(join(ROOT, path), join(repository, path));
  const settings = ['user.name=test', 'user.email=test@localhost', 'commit.gpgsign=false'].flatMap((s) => ['-c', s]);
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Copy']]) {
    await run('git', [...settings, ...args], repository);
  }
}

/** `npm pack`, which builds through `prepare`. The checkout's dependencies stand in for an `npm ci`. */
export async function pack(repository) {
  symlinkSync(join(ROOT, 'node_modules'), join(repository, 'node_modules'));
  const printed = await run('npm', ['pack'], repository);
  return join(repository, printed.trim().split('\n').at(-1));
}

/** Makes a user's project that depends on `spec`, with the files in consumer/ and the examples that were installed. */
export async function install(project, spec) {
  const { devDependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{ "private": true }');
  const nodeTypes = `@types/node@${devDependencies['@types/node']}`;
  await run('npm', ['install', '--prefer-offline', '--no-audit', '--no-fund', spec, nodeTypes], project);
  cpSync(join(ROOT, 'test/package/consumer'), project, { recursive: true });
  cpSync(join(project, 'types.mts'), join(project, 'types.cts'));
  cpSync(join(project, 'node_modules/rxhub/examples'), join(project, 'examples'), { recursive: true });
}
