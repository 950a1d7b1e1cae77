import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { hasToolchain, mavenArchive } from './toolchains.mjs';

const VERSION = '2.19.1';
const DISTRIBUTION = `org.opensearch.distribution.integ-test-zip:opensearch:${VERSION}:zip`;
// The node must not outlive a parent that was killed, so it ends when its stdin does.
const END_WITH_PARENT = 'exec 3<&0; (cat <&3; kill -9 $$) >/dev/null 2>&1 & exec java "$@"';
const NOBODY = 65_534;
const SETTINGS = {
  'discovery.type': 'single-node',
  'network.host': '127.0.0.1',
  'http.port': 0,
  'transport.port': 0,
  // A machine with a fairly full disk would otherwise make every index read-only.
  'cluster.routing.allocation.disk.threshold_enabled': false,
  'indices.breaker.total.use_real_memory': false,
};

/** Whether OpenSearch can run here. If not, it says that `purpose` is left out, and under CI=true it throws. */
export const canRunOpenSearch = (purpose) => hasToolchain('java', purpose);

/** Starts one node of OpenSearch on loopback, with no TLS and no sign-in. Call `close()` when done. */
export async function startOpenSearch(settings = {}) {
  const distribution = join(await mavenArchive(DISTRIBUTION), `opensearch-${VERSION}`);
  const home = mkdtempSync(join(tmpdir(), 'rxhub-opensearch-'));
  cpSync(distribution, home, { recursive: true });
  mkdirSync(join(home, 'tmp'));
  const child = spawn('sh', ['-c', END_WITH_PARENT, 'sh', ...javaArguments(home, settings)], {
    cwd: home,
    ...unprivileged(home),
  });
  const exited = once(child, 'exit');

  async function close() {
    child.kill('SIGKILL');
    await exited;
    rmSync(home, { recursive: true, force: true });
  }

  const url = await untilStarted(child).catch(async (error) => {
    await close();
    throw error;
  });

  /** Resolves to the reply's JSON, and throws unless it is a success. */
  async function call(method, path, body) {
    const headers = { 'content-type': 'application/json' };
    const response = await fetch(url + path, { method, headers, body: body && JSON.stringify(body) });
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${await response.text()}`);
    return response.json();
  }

  return {
    url,
    call,
    /** Every document of the indices that match, as `{ _index, _id, _source }`, in the order stored. */
    async documents(indices) {
      await call('POST', `/${indices}/_refresh?ignore_unavailable`);
      const { hits } = await call('POST', `/${indices}/_search?ignore_unavailable`, { size: 10_000, sort: '_seq_no' });
      if (hits.total.relation !== 'eq') throw new Error('One search cannot return so many documents.');
      return hits.hits;
    },
    close,
  };
}

/** OpenSearch does not run as root, so root hands its copy to an ordinary user, and starts it as that one. */
function unprivileged(home) {
  if (process.getuid() !== 0) return {};
  for (const name of ['.', ...readdirSync(home, { recursive: true })]) chownSync(join(home, name), NOBODY, NOBODY);
  return { uid: NOBODY, gid: NOBODY };
}

/** What `bin/opensearch` would pass, without the three other JVMs that it starts to find that out. */
function javaArguments(home, settings) {
  const properties = {
    'opensearch.path.home': home,
    'opensearch.path.conf': join(home, 'config'),
    'opensearch.distribution.type': 'zip',
    'java.io.tmpdir': join(home, 'tmp'),
    'java.security.manager': 'allow',
    'log4j2.disable.jmx': true,
  };
  const flags = (prefix, values) => Object.entries(values).map(([name, value]) => `${prefix}${name}=${value}`);
  return [
    ...['-Xmx512m', '-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', ...flags('-D', properties)],
    ...['-cp', join(home, 'lib', '*'), 'org.opensearch.bootstrap.OpenSearch'],
    ...flags('-E', { ...SETTINGS, ...settings }),
  ];
}

/** Resolves to its address, which it chooses itself and names in its log. */
function untilStarted(child) {
  return new Promise((resolve, reject) => {
    let output = '';
    let address;
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) => {
        output = `${output}\n${line}`.slice(-8000);
        address ??= /HttpServerTransport.*publish_address \{(.+?)\}/.exec(line)?.[1];
        if (address && /recovered \[0\] indices/.test(output)) resolve(`http://${address}`);
      });
    }
    child.on('close', () => reject(new Error(`OpenSearch did not start:${output}`)));
  });
}
