import { beforeEach, expect, test } from 'vitest';
import { rxhub } from '../../helpers/process.js';
import { beginningWith, fixture, load, problemsOf, run, save, setEnv, startHub, UNDIALLED } from './support.js';

beforeEach(() => setEnv({ ...UNDIALLED, RXHUB_CONNECTION_PLANT_WEST: UNDIALLED.HUB }));

async function setUp() {
  const hub = await startHub({ consumerGroups: ['reports'] });
  setEnv({ RXHUB_CONNECTION_PLANT_WEST: hub.connectionString });
  hub.publish('firings', [{ body: Buffer.of(0xff, 0), partitionKey: 'west', properties: { cone: 6 } }]);
  const [{ partitionId, offset, enqueuedTime }] = hub.events('firings');
  const position = { partitionId, offset, sequenceNumber: 0, enqueuedTime: enqueuedTime.getTime() };
  return JSON.stringify({ partitionKey: 'west', body: '/wA=', ...position, properties: { cone: '6' } });
}

test.each(['positional', 'named', 'mixed'])(
  "with %s arguments, prints the function's records once",
  async (example) => {
    const record = await setUp();
    const path = save(fixture(`splunk/${example}.spl`));
    expect([(await run(path)).printed, (await run(path)).printed]).toEqual([[record], []]);
  },
);

test('refuses later functions by name, and what check prints for the rest takes steps and runs', async () => {
  const record = await setUp();
  const text = fixture('splunk/functions.spl');
  expect(await problemsOf(text)).toEqual(
    beginningWith('2: eval: rxhub runs only from event_hubs', '3: into index: rxhub runs only'),
  );
  const { code, stdout, stderr } = await rxhub(['check', save(text.split('\n')[0]), '--print']);
  expect(code, stderr).toBe(0);
  const ours = stdout.replace(/(connectionString:).*/, '$1 $env{HUB}').replace(/( *)- envelope.*/, '$&\n$1- addOrigin');
  const [line] = (await run(save(ours))).printed;
  expect(JSON.parse(line)).toMatchObject({ ...JSON.parse(record), _origin: { hub: 'firings' } });
});

test('gives the same result for a file as people type it', async () => {
  const typed = '\uFEFF/* west */\r\nFROM Event_Hubs ( "plant-west" , "firings",\r\n "reports", earliest, )\r\n';
  expect((await load(typed)).config).toEqual((await load(fixture('splunk/positional.spl'))).config);
});

test('makes a source of each statement', async () => {
  const text = fixture('splunk/positional.spl');
  const { config } = await load(text + text.replace('reports', 'alarms').replace('EARLIEST', 'LATEST'));
  expect(Object.values(config.sources)).toMatchObject([
    { consumerGroup: 'reports', startPosition: 'earliest' },
    { consumerGroup: 'alarms', startPosition: 'latest' },
  ]);
});

const call = (text) => `| from event_hubs(${text});`;

test.each([
  [call('"plant-west", "a", "b"'), '1: starting_position: is missing'],
  [call('"plant-west", "a", "b",\n"NEWEST"'), '2: starting_position: expected one of LATEST, EARLIEST'],
  [call('"plant-west", "a", "b", "LATEST", "c"'), '1: argument 5: is not an argument'],
  [call('connection_id: "plant-west", "a"'), '1: event_hub_name: has no name'],
  [call('"plant-west", connection_id: "a"'), '1: connection_id: is given twice'],
  [call('eventhub_name: "a"'), '1: eventhub_name: is not an argument of event_hubs. Did you mean event_hub_name?'],
  [call('"plant-west" "a"'), '1: connection_id: expected one value in double quotes'],
  [call('"east", "a", "b", "LATEST"'), '1: connection_id: the environment variable RXHUB_CONNECTION_EAST is not set'],
  ['| from event_hubs("plant-west"', '1: event_hubs: expected ")"'],
  ['| from kinesis("a");', '1: kinesis: rxhub reads only Event Hubs'],
  [fixture('splunk/positional.spl').replace(';', ' | ...;'), '1: ...: rxhub runs only from event_hubs'],
  [fixture('splunk/connections.yml').replace('"plant-west"', '"east"'), '6: connection_id: east is not under connec'],
])('refuses %s', async (text, problem) => {
  expect(await problemsOf(text)).toEqual(beginningWith(problem));
});
