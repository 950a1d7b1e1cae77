import { spawn } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import kafkajs from 'kafkajs';
import { makeCertificates } from './certificates.mjs';
import { hasToolchain, mavenClasspath } from './toolchains.mjs';

const VERSION = '4.1.0';
const LOGGER = 'org.slf4j:slf4j-simple:1.7.36';
const BROKER = [`org.apache.kafka:kafka_2.13:${VERSION}`, LOGGER];
/** For `mavenClasspath`. It brings Jackson too. */
export const KAFKA_STREAMS = [`org.apache.kafka:kafka-streams:${VERSION}`, LOGGER];
/** A flag for `java`. */
export const ONLY_WARNINGS = '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn';
const SECURITY = 'org.apache.kafka.common.security';
// The broker must not outlive a parent that was killed, so it ends when its stdin does.
const END_WITH_PARENT = 'exec 3<&0; (cat <&3; kill -9 $$) >/dev/null 2>&1 & exec java "$@"';
const START_TIMEOUT_MS = 110_000;

/** Whether Kafka can run here. If not, it says that `purpose` is left out, and under CI=true it throws. */
export const canRunKafka = (purpose) => hasToolchain('java', purpose);

/**
 * Starts Apache Kafka on loopback, set up as the Event Hubs endpoint is: TLS, SASL PLAIN as `$ConnectionString`,
 * OAUTHBEARER with unsigned tokens, and the service's request size. Call `close()` when done.
 * `optimize` trades a slower start for a faster broker. `advertisedPort` is that of a proxy in front of `port`.
 * `properties` override the broker's own.
 */
export async function startKafka({ heapMb = 384, optimize = false, advertisedPort = undefined, properties = {} } = {}) {
  const classpath = await mavenClasspath(BROKER);
  const folder = mkdtempSync(join(tmpdir(), 'rxhub-kafka-'));
  const certificates = makeCertificates();
  const [port, plainPort, controllerPort] = await freePorts(3);
  const publicPort = advertisedPort ?? port;
  const key = randomBytes(32).toString('base64');
  const connectionString = `Endpoint=sb://localhost/;SharedAccessKeyName=rxhub;SharedAccessKey=${key}`;
  const settings = { folder, port, publicPort, plainPort, controllerPort, connectionString, certificates };
  const configPath = writeConfig(folder, { ...brokerProperties(settings), ...properties });
  const flags = [`-Xmx${heapMb}m`, '-XX:+UseSerialGC', ...(optimize ? [] : ['-XX:TieredStopAtLevel=1'])];
  const args = [...flags, ONLY_WARNINGS, '-cp', classpath, 'kafka.Kafka', configPath];
  const brokers = [`127.0.0.1:${publicPort}`];
  const tls = { ca: certificates.ca.cert };
  const quiet = { logLevel: kafkajs.logLevel.NOTHING, connectionTimeout: 30_000 };
  const client = new kafkajs.Kafka({ ...quiet, brokers: [`127.0.0.1:${plainPort}`], retry: { retries: 10 } });
  let child;
  let exited;

  const broker = {
    port,
    /** Takes anyone, with no TLS, and lets them do anything. */
    plainPort,
    key,
    connectionString,
    certificates,
    /** Where its partitions' logs are. */
    dataFolder: join(folder, 'data'),
    /** It has Kafka's Java client too. */
    classpath,
    /** For `fromEventHubs` and `toEventHubs`, beside `eventHub`. */
    options: { protocol: 'kafka', connectionString, brokers, tls },
    /** For plain kafkajs, by the same door. */
    kafkajsConfig: {
      ...quiet,
      brokers,
      ssl: tls,
      sasl: { mechanism: 'plain', username: '$ConnectionString', password: connectionString },
    },
    /** For Kafka's Java clients, by the same door. */
    javaConfig: {
      'bootstrap.servers': brokers.join(),
      'security.protocol': 'SASL_SSL',
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.certificates': tls.ca,
      'sasl.mechanism': 'PLAIN',
      'sasl.jaas.config': `${SECURITY}.plain.PlainLoginModule required username="$ConnectionString" password="${connectionString}";`,
    },
    /** A kafkajs client on `plainPort`. */
    client,
    get pid() {
      return child.pid;
    },
    /** Connected only for the call, since an idle kafkajs connection keeps a core busy. */
    admin: (use) => using(client.admin(), use),
    producer: (use, config = {}) =>
      using(client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner, ...config }), use),
    /** Resolves to its name, once every partition answers. */
    async createTopic(partitionCount, topic = `hub-${randomUUID()}`, config = {}) {
      const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }));
      await broker.admin(async (admin) => {
        await admin.createTopics({
          topics: [{ topic, numPartitions: partitionCount, configEntries }],
          waitForLeaders: false,
        });
        await eventually(() => admin.fetchTopicOffsets(topic));
      });
      return topic;
    },
    /** Starts it again after `stop`, with the same data and ports. */
    async start() {
      child = spawn('sh', ['-c', END_WITH_PARENT, 'sh', ...args]);
      exited = once(child, 'exit');
      await untilReady(child, plainPort);
    },
    /** `SIGKILL` is a crash. */
    async stop(signal = 'SIGTERM') {
      child.kill(signal);
      await exited;
    },
    async close() {
      await broker.stop('SIGKILL');
      certificates.remove();
      rmSync(folder, { recursive: true, force: true });
    },
  };
  await broker.start().catch(async (error) => {
    await broker.close();
    throw error;
  });
  return broker;
}

function brokerProperties({ folder, port, publicPort, plainPort, controllerPort, connectionString, certificates }) {
  const listenersAt = (hubPort) => `HUB://127.0.0.1:${hubPort},PLAIN://127.0.0.1:${plainPort}`;
  const pem = (text) => text.replaceAll('\n', '\\n');
  return {
    'process.roles': 'broker,controller',
    'node.id': 0,
    'log.dirs': join(folder, 'data'),
    listeners: `${listenersAt(port)},CONTROLLER://127.0.0.1:${controllerPort}`,
    'advertised.listeners': listenersAt(publicPort),
    'listener.security.protocol.map': 'HUB:SASL_SSL,PLAIN:PLAINTEXT,CONTROLLER:PLAINTEXT',
    'inter.broker.listener.name': 'PLAIN',
    'controller.listener.names': 'CONTROLLER',
    'controller.quorum.voters': `0@127.0.0.1:${controllerPort}`,
    'ssl.keystore.type': 'PEM',
    'ssl.keystore.key': pem(certificates.server.key),
    'ssl.keystore.certificate.chain': pem(certificates.server.cert),
    'sasl.enabled.mechanisms': 'PLAIN,OAUTHBEARER',
    'listener.name.hub.plain.sasl.jaas.config': `${SECURITY}.plain.PlainLoginModule required user_$ConnectionString="${connectionString}";`,
    'listener.name.hub.oauthbearer.sasl.jaas.config': `${SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
    // With a limit set, a connection is also cut when its token expires.
    'connections.max.reauth.ms': 3_600_000,
    'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
    'allow.everyone.if.no.acl.found': true,
    'super.users': 'User:ANONYMOUS',
    'socket.request.max.bytes': 1_046_528,
    'socket.send.buffer.bytes': -1,
    'socket.receive.buffer.bytes': -1,
    'log.message.timestamp.type': 'LogAppendTime',
    'log.cleaner.dedupe.buffer.size': 2 ** 21,
    'log.index.size.max.bytes': 2 ** 20,
    'group.initial.rebalance.delay.ms': 0,
    'offsets.topic.num.partitions': 1,
    'offsets.topic.replication.factor': 1,
    'transaction.state.log.num.partitions': 1,
    'transaction.state.log.replication.factor': 1,
    'transaction.state.log.min.isr': 1,
  };
}

function writeConfig(folder, properties) {
  const lines = (entries) => Object.entries(entries).map(([name, value]) => `${name}=${value}\n`);
  const identity = { version: 1, 'node.id': 0, 'cluster.id': 'cnhodWItdGVzdC1icm9rZQ' };
  // All that `kafka-storage format` must leave behind, without the cost of a second JVM.
  mkdirSync(join(folder, 'data'));
  writeFileSync(join(folder, 'data', 'meta.properties'), lines(identity).join(''));
  const path = join(folder, 'server.properties');
  writeFileSync(path, lines(properties).join(''));
  return path;
}

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

/** Ready means that it can coordinate a group, which takes it longest. */
async function untilReady(child, plainPort) {
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (text) => {
      output = (output + text).slice(-8000);
    });
  }
  const brokers = [`127.0.0.1:${plainPort}`];
  const probe = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.NOTHING, retry: { retries: 0 } });
  const isAlive = () => child.exitCode === null && child.signalCode === null;
  const ask = () =>
    using(probe.admin(), (admin) => admin.listGroups().then(() => admin.fetchOffsets({ groupId: 'probe' })));
  await eventually(ask, isAlive).catch((cause) => {
    throw new Error(`Kafka did not start:\n${output}`, { cause });
  });
}

async function eventually(attempt, mayYetWork = () => true) {
  for (const deadline = Date.now() + START_TIMEOUT_MS; ; await sleep(100)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline || !mayYetWork()) throw error;
    }
  }
}

async function using(client, use) {
  try {
    await client.connect();
    return await use(client);
  } finally {
    await client.disconnect();
  }
}
