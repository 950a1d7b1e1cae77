// What `run` and `check` do with other products' files.
import { describe, expect, it } from 'vitest';
import { bodiesOf, fixture, save, setEnv, startHub } from '../config/dialects/support.js';
import { project } from '../config/support.js';
import { startRxhub } from '../helpers/process.js';
import { until } from '../helpers/until.js';
import { rxhubInProcess as rxhub } from './in-process.js';

const task = (id, hub, ...lines) =>
  [
    `- id: ${id}`,
    'type: io.kestra.plugin.azure.eventhubs.Produce',
    'connectionString: $env{HUB}',
    `eventHubName: ${hub}`,
    `from: { body: ${id} }`,
    ...lines,
  ].join('\n  ');

const device = (...lines) => `
- id: 1
  name: kiln
  type: eventhubs
  rxhub: { checkpoints: { type: memory } }
  properties: { client_connection_string: "$env{HUB}", container_url: unused, workers: 1, ${lines.join(', ')} }`;

describe('a Splunk pipeline', () => {
  it('fails at once if its consumer group is missing', async () => {
    const hub = await startHub({ consumerGroups: [] });
    setEnv({ RXHUB_CONNECTION_PLANT_WEST: hub.connectionString });
    const { code, stderr } = await rxhub(['run', save(fixture('splunk/positional.spl'))]);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^rxhub: There is no .*Correct consumer_group_name/m)]);
    expect(stderr).not.toContain('Trying again');
  });

  it('fails if the group goes while it runs', async () => {
    const hub = await startHub({ consumerGroups: ['reports'] });
    setEnv({ RXHUB_CONNECTION_PLANT_WEST: hub.connectionString });
    const running = rxhub(['run', save(fixture('splunk/positional.spl'))]);
    await until(() => hub.readers().length === 2);
    await hub.close();
    await startHub({ port: hub.port, consumerGroups: [] });
    expect(await running).toMatchObject({ code: 1, stderr: expect.stringMatching(/^rxhub: There is no consumer/m) });
  });
});

describe('a Kestra flow', () => {
  it('waits no longer than clientRetryDelay, and runs no task after one that failed', async () => {
    const hub = await startHub();
    hub.faults.throttle({ hub: 'archive' });
    const flow = [task('a', 'notes'), task('b', 'archive', 'clientRetryDelay: 5'), task('c', 'notes')].join('\n');
    const { code, stderr } = await rxhub(['run', save(flow)]);
    expect([code, bodiesOf(hub, 'notes')]).toEqual([1, ['a']]);
    expect(stderr).toMatch(/the next is in [0-5] ms.*Gave up after attempt 6/s);
  });

  it("has its own field names in the run's error", async () => {
    await startHub();
    const { stderr } = await rxhub(['run', save(task('a', 'notes', 'maxBatchSizeInBytes: 33554432'))]);
    expect(stderr).toMatch(/^rxhub: maxBatchSizeInBytes: is 33554432/m);
  });
});

describe('a VirtualMetric device', () => {
  const start = async (timeout) => {
    const hub = await startHub();
    const run = startRxhub([
      'run',
      save(device('event_hub: notes', 'start_position: earliest', `timeout: ${timeout}`)),
    ]);
    await until(() => hub.readers().length === 1);
    return { hub, run };
  };

  it('hands on an event without waiting for its timeout', async () => {
    const { hub, run } = await start(3600);
    hub.publish('notes', ['hot']);
    expect(await until(() => run.stdout)).toBe('hot\n');
  });

  it('ends a receive that brings nothing for its timeout, and begins another', async () => {
    const { hub, run } = await start(1);
    hub.faults.silenceReaders();
    hub.publish('notes', ['hot']);
    await until(() => run.stdout === 'hot\n' && run.stderr.includes('being reopened'));
    expect(run.stderr).toContain('has brought nothing for 1000 ms');
  });

  it('has its own field names in the log and in health', async () => {
    await startHub();
    const run = startRxhub(['run', save(device('event_hub: absent')), '--metrics-port', 0]);
    await until(() => run.stderr.includes('Correct event_hub,'));
    const [url] = /http:\/\/127\.0\.0\.1:\d+/.exec(run.stderr);
    await until(async () => (await (await fetch(`${url}/readyz`)).text()).includes('Correct event_hub,'));
    expect(run.stderr).not.toContain('eventHub');
  });

  it("has them in check, where the container's string is not the hub's", async () => {
    await startHub();
    const storage = 'BlobEndpoint=http://127.0.0.1:9/kiln;AccountName=kiln;AccountKey=c2VjcmV0';
    setEnv({ STORAGE: storage, CONTAINER: 'positions' });
    const text = fixture('virtualmetric/device-connection-string.yml').replace('firings', 'absent');
    const { stdout } = await rxhub(['check', save(text)]);
    expect(stdout).toMatch(/hub: .*Correct event_hub,.*checkpoints: .*Check container_connection_string,/s);
  });
});

it('a file of ours has timeout in its errors, where the library has timeoutMs', async () => {
  const hub = await startHub();
  hub.faults.rejectSends('com.microsoft:timeout');
  const { path } = project({
    sources: { a: { type: 'values', values: [1] } },
    sinks: { b: { type: 'eventHubs', connectionString: '$env{HUB}', eventHub: 'notes', retry: { maxAttempts: 1 } } },
  });
  expect((await rxhub(['run', path])).stderr).toContain('raise timeout or lower maxBytes');
});
