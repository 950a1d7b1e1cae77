// The examples that need storage, certificates or a sign-in share one Azurite and one token server.
import { afterAll, describe, expect, test } from 'vitest';
import { startAzurite } from '../../helpers/azurite.mjs';
import { makeCertificates } from '../../helpers/certificates.mjs';
import { rxhub } from '../../helpers/process.js';
import { startTokenServer } from '../../helpers/token-server.mjs';
import { beginningWith, bodiesOf, fixture, problemsOf, run, save, setEnv, startHub, trust } from './support.js';

const { ca, server, client, remove } = makeCertificates();
const azurite = await startAzurite({ tls: { ...server, caPath: ca.certPath } });
const tokens = await startTokenServer({ ...server, ca: ca.cert });
Object.assign(process.env, tokens.env);
afterAll(() => Promise.all([azurite.close(), tokens.close(), remove()]));

const authority = tokens.servicePrincipal;
const CERTIFICATES = { 'certs/kiln.crt': client.cert, 'certs/kiln.key': client.key };
const RECORDS = ['{"kiln":1,"state":"hot","cone":6.0}', '{"kiln":2,"state":"cold"}', '{"kiln":1,"state":"hot"}'];
const STDIN = `${RECORDS.join('\n')}\n`;

async function setUp(example = '') {
  const clientCa = example === 'tls' ? ca.cert : undefined;
  const hub = await startHub({ tls: { cert: server.cert, key: server.key, clientCa } });
  const container = await azurite.createContainer();
  trust(ca.cert);
  setEnv({
    STORAGE: azurite.connectionString,
    CONTAINER: container,
    CONTAINER_URL: `${azurite.url}/${container}`,
    TENANT: authority.tenantId,
    CLIENT: authority.clientId,
    CLIENT_SECRET: authority.clientSecret,
  });
  const publish = (bodies) =>
    hub.publish(
      'firings',
      bodies.map((body) => ({ body })),
      { partitionId: '0' },
    );
  const blobs = async () => {
    const names = [];
    for await (const { name } of azurite.containerClient(container).listBlobsFlat()) names.push(name);
    return names;
  };
  return { hub, publish, blobs };
}

/** What the refusal of a pipeline's name advises. */
function withSteps(text, key) {
  const steps = 'steps:\n  hot_only: [keep: { fields: { $.state: hot } }]\nmodules: [mine.mjs]\n';
  const module = `import { mapValue } from ${JSON.stringify(new URL('../../../src/index.ts', import.meta.url))};
    export const stamp = mapValue((record) => 'kiln ' + record.get('$.kiln'));`;
  return save(`${key}:\n${text}${steps}`, { 'mine.mjs': module });
}

describe('a VirtualMetric device', () => {
  test.each([
    ['connection-string', '$default'],
    ['service-principal', 'glaze'],
    ['workers', 'bisque'],
    ['tls', 'vault'],
    ['consumer-group', 'east-wing'],
  ])('with %s prints what comes after its first start, and resumes from its container', async (example, group) => {
    const { publish, blobs } = await setUp(example);
    const path = save(fixture(`virtualmetric/device-${example}.yml`), CERTIFICATES);
    publish(['too early']);
    expect((await run(path, { authority })).printed).toEqual([]);
    publish(RECORDS);
    expect((await run(path, { authority })).printed).toEqual(RECORDS);
    expect(await blobs()).toContain(`localhost/firings/${group}/checkpoint/0`);
  });

  test('with pipelines is refused, and runs once they are defined', async () => {
    const { publish } = await setUp();
    const text = fixture('virtualmetric/device-pipelines.yml');
    expect(await problemsOf(text)).toEqual(
      beginningWith(
        '5: [0].pipelines[0]: hot_only is a VirtualMetric pipeline',
        '6: [0].pipelines[1]: stamp is a VirtualMetric pipeline',
      ),
    );
    const path = withSteps(text, 'devices');
    await run(path);
    publish(RECORDS);
    expect((await run(path)).printed).toEqual(['kiln 1', 'kiln 1']);
  });

  test('feeds a target through rxhub run, with its workers, rules and field format', async () => {
    const { hub, publish } = await setUp();
    publish(['{"records":[{"time":"T1","n":1.0},{"time":"T2","level":"Error"}]}']);
    const args = ['run', save(fixture('virtualmetric/relay.yml')), '--until-caught-up'];
    const { code, stderr } = await rxhub(args, { env: { NODE_EXTRA_CA_CERTS: ca.certPath } });
    expect(code, stderr).toBe(0);
    // A partition that changes hands between the workers may be read twice.
    expect([...new Set(hub.events('archive', '1').map(({ body }) => String(body)))]).toEqual([
      '{"@timestamp":"T1","n":1.0}',
      '{"@timestamp":"T2","log":{"level":"Error"}}',
    ]);
  });
});

describe('a VirtualMetric target', () => {
  test.each([
    ['connection-string', {}],
    ['service-principal', {}],
    ['managed-identity', {}],
    ['high-throughput', {}],
    ['partition-key', { partitionKey: 'west_wing' }],
    ['partition-id', { partitionId: '1' }],
    ['tls', {}],
  ])('with %s sends standard input', async (example, fields) => {
    const { hub } = await setUp(example);
    await run(save(fixture(`virtualmetric/target-${example}.yml`), CERTIFICATES), { stdin: STDIN, authority });
    expect(bodiesOf(hub, 'archive').sort()).toEqual(RECORDS.toSorted());
    expect(hub.events('archive')).toMatchObject(RECORDS.map(() => fields));
  });

  test('keeps each batch within max_events', async () => {
    await setUp();
    const { receipts } = await run(save(fixture('virtualmetric/target-connection-string.yml')), {
      stdin: '{}\n'.repeat(100),
    });
    expect(receipts.map(({ count }) => count).sort()).toEqual([20, 40, 40]);
  });

  test('with pipelines is refused, and runs once they are defined', async () => {
    const { hub } = await setUp();
    const text = fixture('virtualmetric/target-pipelines.yml');
    expect(await problemsOf(text)).toEqual(
      beginningWith('4: [0].pipelines[0]: hot_only is a VirtualMetric', '5: [0].pipelines[1]: stamp is a'),
    );
    await run(withSteps(text, 'targets'), { stdin: STDIN });
    expect(bodiesOf(hub, 'archive')).toEqual(['kiln 1', 'kiln 1']);
  });

  test('sends nothing with dont_send_logs', async () => {
    const { hub } = await setUp();
    const text = `${fixture('virtualmetric/target-connection-string.yml')}    debug: { dont_send_logs: true }\n`;
    const { receipts } = await run(save(text), { stdin: STDIN });
    expect([receipts.map(({ count }) => count), hub.count('archive')]).toEqual([[3], 0]);
  });
});

test('a ZephFlow source starts at the earliest, and every output gets every record', async () => {
  const { hub, publish } = await setUp();
  publish(['[{"kiln":"a","cone":6.0},{"kiln":"a","cone":10}]']);
  const path = save(fixture('zephflow/fan-out.yml'));
  expect((await run(path)).printed).toEqual(['{"kiln":"a","cone":6.0}', '{"kiln":"a","cone":10}']);
  expect(hub.events('archive').map(({ body, partitionKey }) => [String(body).trim(), partitionKey])).toEqual([
    ['kiln,cone\na,6.0', 'a'],
    ['kiln,cone\na,10', 'a'],
  ]);
  expect((await run(path)).printed).toEqual([]);
});

test("a ZephFlow source's commitStrategy NONE delivers, and reads it all again", async () => {
  const { publish } = await setUp();
  publish(['[{"kiln":"a"}]']);
  const path = save(fixture('zephflow/fan-out.yml').replace('JSON_ARRAY', '$&\n      commitStrategy: NONE'));
  expect([(await run(path)).printed, (await run(path)).printed]).toEqual([['{"kiln":"a"}'], ['{"kiln":"a"}']]);
});

test('a Splunk connection may be a managed identity', async () => {
  const { publish } = await setUp();
  publish(['hot']);
  const { printed } = await run(save(fixture('splunk/connections.yml')));
  expect(printed.map((line) => atob(JSON.parse(line).body))).toEqual(['hot']);
});
