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

  test('a period runs beside the live group, whose offsets move only once it has stopped', async () => {
    const { hub, flags, where } = await setUp(2);
    const times = [];
    for (const body of ['0', '1', '2', '3']) {
      const previous = Date.now();
      await until(() => Date.now() > previous);
      times.push(new Date().toISOString());
      await hub.publish('0', [{ body }]);
    }
    const { connectionString, brokers } = hub.options;
    const door = { protocol: 'kafka', connectionString, brokers, tls: { ca: 'ca.pem' } };
    const logs = { type: 'eventHubs', ...door, eventHub: hub.topic, consumerGroup: hub.groupId };
    const config = { version: 1, sources: { logs }, sinks: { out: { type: 'stdout' } } };
    writeFileSync(join(where.cwd, 'p.yaml'), JSON.stringify(config));
    const move = (to) => rxhub(['checkpoints', ...flags, '--consumer-group', hub.groupId, '--yes', '--to', to], where);

    const live = startRxhub(['run', 'p.yaml'], where);
    await until(async () => (await hub.committed())[0] === 4);
    const members = await hub.members();
    const rerun = await rxhub(['run', 'p.yaml', '--from', times[1], '--to', times[3]], where);
    expect(rerun).toMatchObject({ code: 0, stdout: '1\n2\n' });
    expect(await move('earliest')).toMatchObject({ code: 1, stderr: expect.stringContaining('is being read') });
    expect([await hub.members(), await hub.committed()]).toEqual([members, [4, -1]]);
    live.child.kill('SIGTERM');
    await live.ended;

    expect(await move(times[2])).toMatchObject({ code: 0 });
    expect(await hub.committed()).toEqual([2, 0]);
    expect((await rxhub(['checkpoints', 'p.yaml'], where)).stdout).toMatch(/total +2\n/);
    expect(await move('now')).toMatchObject({ code: 0 });
    expect(await hub.committed()).toEqual([4, 0]);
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
