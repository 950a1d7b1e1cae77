import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { KAFKA_STREAMS, ONLY_WARNINGS } from '../test/helpers/kafka.mjs';
import { goPrograms, isInstalled, mavenClasspath } from '../test/helpers/toolchains.mjs';

export const JAVA_SDK = 'com.azure:azure-messaging-eventhubs:5.21.0';

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** Calls `make` once for each argument. */
function once(make) {
  const made = new Map();
  return (key) => {
    if (!made.has(key)) made.set(key, make(key));
    return made.get(key);
  };
}

/** A folder in which our relays import the rxhub of another checkout, so that the library alone differs. */
const besideCheckout = once((checkout) => {
  const folder = mkdtempSync(join(tmpdir(), 'rxhub-bench-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  for (const part of ['bench/relays', 'test/helpers/loopback-only.mjs']) {
    cpSync(path(`../${part}`), join(folder, part), { recursive: true });
  }
  for (const part of ['package.json', 'dist', 'node_modules']) symlinkSync(join(checkout, part), join(folder, part));
  return folder;
});

const onNode =
  (file) =>
  ({ node, checkout }) => ({
    command: [node, join(checkout ? besideCheckout(checkout) : path('..'), 'bench/relays', file)],
  });

/** Says what is missing, if anything. The Kafka broker needs the same. */
export const missingForJava = once(() => (isInstalled('java') ? undefined : 'needs a JDK and Maven'));

const compileJava = once(async (main) => {
  if (missingForJava()) return { missing: missingForJava() };
  const libraries = { Relay: [JAVA_SDK], StreamsRelay: KAFKA_STREAMS }[main];
  const [jars, classes] = [await mavenClasspath(libraries).catch(() => {}), path('../build/bench')];
  if (!jars) return { missing: `Maven could not fetch ${libraries[0]}` };
  // Compiled apart, so that the compiler's memory is not the relay's.
  const sources = [main, 'Control'].map((name) => path(`relays/${name}.java`));
  execFileSync('javac', ['-proc:none', '-cp', jars, '-d', classes, ...sources]);
  // The serial collector has no barriers or background threads to pay for, and CPU is what is compared.
  const flags = ['-XX:+UseSerialGC', ONLY_WARNINGS];
  return { command: ['java', ...flags, '-cp', [classes, jars].join(delimiter), main] };
});

const compileGo = once(async (main) => {
  if (!isInstalled('go')) return { missing: 'needs Go 1.26' };
  return { command: [join(await goPrograms(path('relays/go')), main)] };
});

/** As go.mod has it. */
export const goVersionOf = (module) =>
  new RegExp(`/${module} v(\\S+)`).exec(readFileSync(path('relays/go/go.mod'), 'utf8'))[1];

/**
 * `prepare` gives the `command` that starts a relay, or says what is `missing`. `warmUps` is how many runs its
 * compiler needs before the cost is steady.
 */
export const PEERS = {
  rxhub: { title: 'rxhub', prepare: (options) => onNode(options.pipeline ?? 'rxhub.mjs')(options), warmUps: 6 },
  go: { title: 'Go SDK', prepare: () => compileGo('eventhubs'), warmUps: 1 },
  franz: { title: 'franz-go', prepare: () => compileGo('franz'), warmUps: 1 },
  java: { title: 'Java SDK', prepare: () => compileJava('Relay'), warmUps: 6 },
  streams: { title: 'Kafka Streams', prepare: () => compileJava('StreamsRelay'), warmUps: 5 },
  js: { title: 'JS SDK', prepare: onNode('js-sdk.mjs'), warmUps: 2 },
  buffered: { title: 'JS SDK, buffered', prepare: onNode('js-buffered.mjs'), warmUps: 2 },
  kafkajs: { title: 'kafkajs', prepare: onNode('kafkajs.mjs'), warmUps: 2 },
};
