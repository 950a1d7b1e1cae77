import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { canRunKafka } from '../../helpers/kafka.mjs';
import { useKafka } from '../../helpers/kafka-hubs.js';
import { rxhub, startRxhub, temporaryFolder } from '../../helpers/process.js';
import { until } from '../../helpers/until.js';

const DEAD_LETTERS = fileURLToPath(new URL('../../fixtures/formats/dead-letter-v1.ndjson', import.meta.url));

describe.runIf(canRunKafka('send, tail and replay over Kafka'))('the commands over Apache Kafka', () => {
  const kafka = useKafka();

  async function setUp(partitionCount) {
    const hub = await kafka.createHub(partitionCount);
    const { connectionString, brokers, tls } = hub.options;
    const cwd = temporaryFolder();
    writeFileSync(join(cwd, 'ca.pem'), [tls.ca].flat().join(''));
    const flags = ['--protocol', 'kafka', '--brokers', brokers, '--tls-ca', 'ca.pem', '--event-hub', hub.topic];
    return { hub, flags, where: { cwd, env: { RXHUB_CONNECTION_STRING: connectionString } } };
  }

  test('send keys a table, and tail prints it, leaving no group behind', async () => {
    const { hub, flags, where } = await setUp(2);
    const args = ['send', '--delimiter', ';', '--key', 'id', '--property', 'site=north', ...flags];
    const sent = await rxhub(args, { ...where, input: 'id;n\na;1\na;2\n' });
    expect(sent).toMatchObject({ code: 0, stderr: expect.stringContaining('Sent 2 events') });
    const bodies = ['{"id":"a","n":"1"}', '{"id":"a","n":"2"}'];
    const properties = { site: 'north' };
    expect(await hub.read()).toMatchObject(bodies.map((body) => ({ key: 'a', body: Buffer.from(body), properties })));

    const shown = await rxhub(['tail', '--since', '1h', '--until-caught-up', '--format', 'splunk', ...flags], where);
    expect([shown.code, shown.stderr]).toEqual([0, expect.stringMatching(/^rxhub: Reading 2 .*Starting at .*\n$/)]);
    expect(
      shown.stdout
        .trimEnd()
        .split('\n')
        .map((line) => JSON.parse(line)),
    ).toMatchObject(
      bodies.map((body, index) => ({ partitionKey: 'a', body: btoa(body), sequenceNumber: index, properties })),
    );
    const { groups } = await kafka.broker.admin((admin) => admin.listGroups());
    expect(groups.filter(({ groupId }) => groupId.startsWith('rxhub'))).toEqual([]);
  });

  test('tail follows from now', async () => {
    const { hub, flags, where } = await setUp(1);
    await hub.publish('0', [{ body: 'old' }]);
    const run = startRxhub(['tail', '--count', 1, ...flags], where);
    await until(async () => {
      await hub.publish('0', [{ body: 'new' }]);
      return run.stdout !== '' || run.child.exitCode !== null;
    });
    expect(await run.ended).toMatchObject({
      code: 0,
      stdout: 'new\n',
      stderr: expect.stringMatching(/^rxhub: Reading 1 .*Starting from now.*\n$/),
    });
  });

  test('replay sends the bytes, key and fields of each letter', async () => {
    const { hub, flags, where } = await setUp(1);
    const { code, stderr } = await rxhub(['replay', DEAD_LETTERS, ...flags], where);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/without its bytes.*Sent 2 events/s)]);
    expect(await hub.read()).toMatchObject([
      { body: Buffer.from('door is "ajar\n'), key: 'kiln-02', properties: { site: 'north' }, messageId: 'm-17' },
      { body: Buffer.from([0xff, 0xfe, 0x00, 0x42]), key: 'kiln-03' },
    ]);
  });
});
