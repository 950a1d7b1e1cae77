import { execFileSync, spawnSync } from 'node:child_process';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { KAFKA_STREAMS, ONLY_WARNINGS } from '../test/helpers/kafka.mjs';
import { mavenClasspath, pythonWith } from '../test/helpers/toolchains.mjs';

export const JAVA_SDK = 'com.azure:azure-messaging-eventhubs:5.21.0';
export const PYTHON_SDK = 'azure-eventhub==5.15.0';

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const works = (command, ...args) => spawnSync(command, args, { stdio: 'ignore' }).status === 0;

function once(make) {
  let made;
  return () => {
    made ??= make();
    return made;
  };
}

// A relay idles while the others take their turns. V8 would then shrink its heap and discard compiled code, and the next
// run would measure a warm-up.
const STAY_WARM = '--no-memory-reducer';
/** Their runs are several times shorter, so they need more of them to give a compiler the same time. */
const QUICK = { warmUpFactor: 3 };

const onNode =
  (file) =>
  ({ node, coolDown, checkout = path('..') }) => ({
    command: [node, ...(coolDown ? [] : [STAY_WARM]), join(checkout, 'bench/relays', file)],
  });

/** Says what is missing, if anything. The Kafka broker needs the same. */
export const missingForJava = once(() =>
  works('javac', '-version') && works('mvn', '--version') ? undefined : 'needs a JDK and Maven',
);

async function prepareJava(main, libraries) {
  if (missingForJava()) return { missing: missingForJava() };
  const [jars, classes] = [await mavenClasspath(libraries).catch(() => {}), path('../build/bench')];
  if (!jars) return { missing: `Maven could not fetch ${libraries[0]}` };
  // Compiled apart, so that the compiler's memory is not the relay's.
  const sources = [main, 'Control'].map((name) => path(`relays/${name}.java`));
  execFileSync('javac', ['-proc:none', '-cp', jars, '-d', classes, ...sources]);
  // The serial collector has no barriers or background threads to pay for, and CPU is what is compared.
  const flags = ['-XX:+UseSerialGC', ONLY_WARNINGS];
  return { command: ['java', ...flags, '-cp', [classes, jars].join(delimiter), main] };
}

async function preparePython() {
  if (!works('python3', '-m', 'ensurepip', '--version')) return { missing: 'needs Python 3 with venv' };
  const python = await pythonWith([PYTHON_SDK]).catch(() => {});
  return python ? { command: [python, path('relays/relay.py')] } : { missing: `pip could not install ${PYTHON_SDK}` };
}

/** `prepare` gives the `command` that starts a relay, or says what is `missing`. */
export const PEERS = {
  rxhub: { title: 'rxhub', prepare: (options) => onNode(options.pipeline ?? 'rxhub.mjs')(options), ...QUICK },
  js: { title: 'JS SDK', prepare: onNode('js-sdk.mjs') },
  buffered: { title: 'JS SDK, buffered', prepare: onNode('js-buffered.mjs') },
  java: { title: 'Java SDK', prepare: once(() => prepareJava('Relay', [JAVA_SDK])), ...QUICK },
  python: { title: 'Python SDK', prepare: once(preparePython) },
  kafkajs: { title: 'kafkajs', prepare: onNode('kafkajs.mjs') },
  streams: { title: 'Kafka Streams', prepare: once(() => prepareJava('StreamsRelay', KAFKA_STREAMS)), ...QUICK },
  tcp: { title: 'TCP relay (the limit)', prepare: onNode('tcp.mjs'), venue: 'tcp' },
};
