// Java and Python libraries, Go programs and other releases of Node, for tests and the bench. Each is fetched or built
// once, and kept in the user's cache folder.
import { execFile, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, writeSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { lock } from 'proper-lockfile';

const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'rxhub');
const COPY_DEPENDENCIES = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies';
const UNPACK = 'org.apache.maven.plugins:maven-dependency-plugin:3.8.1:unpack';
const PROBES = {
  java: ['javac -version', 'mvn --version'],
  python: ['python3 -m ensurepip --version'],
  // This package came with Go 1.26.
  go: ['go list crypto/hpke'],
  conda: ['micromamba --version'],
};
/** The validating JSON decoder is an experiment in Go 1.26. */
const GO_SETTINGS = { GOEXPERIMENT: 'jsonv2', CGO_ENABLED: '0' };

const failedProbe = (name) =>
  PROBES[name].find((probe) => {
    const [command, ...args] = probe.split(' ');
    return spawnSync(command, args, { stdio: 'ignore' }).status !== 0;
  });

/** Whether `'java'` (a JDK and Maven), `'python'`, `'go'` (1.26 or later) or `'conda'` (micromamba) is installed. */
export const isInstalled = (name) => failedProbe(name) === undefined;

/** As `isInstalled`. If not, it says that `purpose` is left out, and under CI=true it throws. */
export function hasToolchain(name, purpose) {
  const failed = failedProbe(name);
  if (failed === undefined) return true;
  const message = `NOT RUN: ${purpose}, because \`${failed}\` fails on this machine.`;
  if (process.env.CI === 'true') throw new Error(message);
  // Straight to the terminal: a test runner may hide what goes through the console.
  writeSync(2, `\n${'!'.repeat(100)}\n${message}\n${'!'.repeat(100)}\n\n`);
  return false;
}

/** Resolves to a class path with these `group:artifact:version` coordinates and all that they need. */
export async function mavenClasspath(coordinates) {
  const all = [coordinates].flat();
  const folder = await cached('maven', all, async (target) => {
    await writeFile(join(target, 'pom.xml'), pomFor(all));
    await run('mvn', ['-B', '-q', COPY_DEPENDENCIES, '-DincludeScope=runtime', '-DoutputDirectory=jars'], target);
  });
  return join(folder, 'jars', '*');
}

/** Resolves to a folder with the contents of the archive at `group:artifact:version:type`. */
export async function mavenArchive(coordinate) {
  const folder = await cached('maven', [coordinate], async (target) => {
    await writeFile(join(target, 'pom.xml'), pomFor([]));
    await run('mvn', ['-B', '-q', UNPACK, `-Dartifact=${coordinate}`, '-DoutputDirectory=contents'], target);
  });
  return join(folder, 'contents');
}

/** Resolves to the interpreter of a virtual environment that has these pip requirements. */
export async function pythonWith(packages) {
  const all = [packages].flat();
  const interpreterIn = (folder) => join(folder, 'venv', 'bin', 'python');
  const folder = await cached('python', all, async (target) => {
    await run('python3', ['-m', 'venv', 'venv'], target);
    await run(interpreterIn(target), ['-m', 'pip', 'install', '--quiet', ...all], target);
  });
  return interpreterIn(folder);
}

/** Resolves to a folder with the programs of the Go module in `module`, as its files are now. */
export async function goPrograms(module) {
  const digest = createHash('sha256');
  for (const name of (await readdir(module, { recursive: true })).sort()) {
    if (/\.(go|mod|sum)$/.test(name)) digest.update(name).update(await readFile(join(module, name)));
  }
  // With `-trimpath`, checkouts share what they compile.
  return cached('go', [digest.digest('hex')], (target) =>
    run('go', ['build', '-trimpath', '-buildvcs=false', '-o', target, './...'], module, GO_SETTINGS),
  );
}

/** Resolves to conda-forge's build of this major version of Node. */
export async function nodeFromConda(major) {
  const spec = `nodejs=${major}`;
  const folder = await cached('conda', [spec], (target) =>
    run('micromamba', ['create', '-qy', '-p', join(target, 'env'), '-c', 'conda-forge', spec], target),
  );
  return join(folder, 'env', 'bin', 'node');
}

/** One process fills the folder while the others wait. One that was killed halfway leaves no mark, so it is redone. */
async function cached(kind, names, fill) {
  const folder = join(CACHE, `${kind}-${createHash('sha256').update(names.join(' ')).digest('hex').slice(0, 16)}`);
  const mark = join(folder, 'complete');
  if (existsSync(mark)) return folder;
  await mkdir(CACHE, { recursive: true });
  // One lock for each kind, since Maven's own repository is not safe to fill from two processes either.
  const retries = { retries: 1800, factor: 1, minTimeout: 500 };
  const unlock = await lock(join(CACHE, kind), { realpath: false, stale: 60_000, retries });
  try {
    if (existsSync(mark)) return folder;
    await rm(folder, { recursive: true, force: true });
    await mkdir(folder);
    await fill(folder);
    await writeFile(mark, `${names.join('\n')}\n`);
    return folder;
  } finally {
    await unlock();
  }
}

async function run(command, args, cwd, settings = {}) {
  try {
    await promisify(execFile)(command, args, { cwd, env: { ...process.env, ...settings }, maxBuffer: 2 ** 26 });
  } catch (error) {
    // Maven reports on stdout, which the error's own message leaves out.
    throw new Error(`${error.message}\n${error.stdout}`, { cause: error });
  }
}

function pomFor(coordinates) {
  const identify = (coordinate) => {
    const [group, artifact, version] = coordinate.split(':');
    return `<groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version>`;
  };
  const dependencies = coordinates.map((coordinate) => `<dependency>${identify(coordinate)}</dependency>`);
  return `<project>
  <modelVersion>4.0.0</modelVersion>${identify('rxhub:classpath:1')}
  <dependencies>${dependencies.join('\n')}</dependencies>
</project>`;
}
