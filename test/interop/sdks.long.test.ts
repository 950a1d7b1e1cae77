import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { lastValueFrom } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { batchWindow, fromEventHubs, fromValues, groupByKey, sendBatches, toEventHubs } from '../../src/index.js';
import { hasToolchain, mavenClasspath, pythonWith } from '../helpers/toolchains.mjs';
import { startHub } from '../testing/hub/support.js';

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));

const COMMANDS = {
  java: async () => [
    'java',
    '-cp',
    await mavenClasspath(['com.azure:azure-messaging-eventhubs:5.21.0']),
    beside('Peer.java'),
  ],
  python: async () => [await pythonWith(['azure-eventhub==5.15.0']), beside('peer.py')],
};

const everyByte = (length) => Buffer.from(Array.from({ length }, (_, index) => index % 256));

/** Batches and lone events, keys beyond ASCII, and bodies at each size where the encoding or the framing changes. */
const EVENTS = [
  ...Array.from({ length: 1200 }, (_, index) => [`device-${Math.floor(index / 100)}`, Buffer.from(`{"n":${index}}`)]),
  ['Straße', Buffer.from('{"big":12345678901234567890,"text":"é→世界"}')],
  ...[1, 230, 231, 255, 256, 65_536].map((length) => ['sizes', everyByte(length)]),
  ['large', everyByte(900_000)],
].map(([key, body], index) => ({ key, origin: `origin ${index}`, contentType: 'application/octet-stream', body }));

const lineOf = ({ key, origin, contentType, body }) => [key, origin, contentType, body.toString('base64')].join('\t');

/** Order is promised within a key, so that is the order which is compared. */
const byKey = (lines) => lines.toSorted((a, b) => a.split('\t', 1)[0].localeCompare(b.split('\t', 1)[0]));

const toolchains = Object.keys(COMMANDS).filter((name) => hasToolchain(name, `interop with the ${name} SDK`));

describe.each(Object.keys(COMMANDS))("Microsoft's %s SDK", (toolchain) => {
  async function peer(args, input = '') {
    const [command, ...rest] = await COMMANDS[toolchain]();
    const running = promisify(execFile)(command, [...rest, ...args], { maxBuffer: 2 ** 26 });
    onTestFinished(() => void running.child.kill('SIGKILL'));
    running.child.stdin.end(input);
    return (await running).stdout.split('\n').filter((line) => line !== '');
  }
  const itIfInstalled = it.runIf(toolchains.includes(toolchain));

  itIfInstalled('sends what rxhub then reads', async () => {
    const { connectionString } = await startHub();
    await peer(['send', connectionString, 'in'], EVENTS.map(lineOf).join('\n'));

    const source = fromEventHubs({
      connectionString,
      eventHub: 'in',
      startPosition: 'earliest',
      stopWhenCaughtUp: true,
    });
    const lines = [];
    await source.forEach((delivery) => {
      const { partitionKey, properties, systemProperties } = delivery.origin;
      const body = Buffer.from(delivery.value.bytes);
      lines.push(
        lineOf({ key: partitionKey, origin: properties.origin, contentType: systemProperties.contentType, body }),
      );
      delivery.ack();
    });
    expect(byKey(lines)).toEqual(byKey(EVENTS.map(lineOf)));
  });

  itIfInstalled('reads what rxhub sent', async () => {
    const { connectionString } = await startHub();
    const bodies = new Map(EVENTS.map((event) => [Buffer.from(event.body), event]));
    const sink = toEventHubs({
      connectionString,
      eventHub: 'out',
      contentType: 'application/octet-stream',
      properties: (body) => ({ origin: bodies.get(body).origin }),
    });
    const keyed = fromValues(bodies.keys()).pipe(groupByKey((body) => bodies.get(body).key));
    await lastValueFrom(keyed.pipe(batchWindow(), sendBatches(sink)));

    expect(byKey(await peer(['read', connectionString, 'out']))).toEqual(byKey(EVENTS.map(lineOf)));
  });
});
