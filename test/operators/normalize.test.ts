import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { normalize, splitRecords } from '../../src/index.js';
import { FIELD_FORMATS, TABLE } from '../../src/records/normalize/table.js';
import { runStep } from '../records/run-step.js';

const UPN = 'http://schemas.xmlsoap.org/ws/2005/05/identity/claims/upn';
const log = {
  time: 'T',
  resourceId: 'R',
  operationName: 'O',
  category: 'C',
  resultType: 'S',
  level: 'L',
  callerIpAddress: 'A',
  identity: 'I',
  correlationId: 'X',
};
const renamed = async (text, options = {}) =>
  (await runStep([text], normalize({ format: 'ecs', ...options }))).texts[0];

it.each(
  Object.entries({
    ecs: '{"@timestamp":"T","resourceId":"R","event":{"action":"O","provider":"C","outcome":"S"},"log":{"level":"L"},"source":{"ip":"A","user":{"name":"I"}},"trace":{"id":"X"}}',
    ocsf: '{"time":"T","resources":[{"uid":"R"}],"api":{"operation":"O"},"metadata":{"log_name":"C","log_level":"L","correlation_uid":"X"},"status_code":"S","src_endpoint":{"ip":"A"},"actor":{"user":{"name":"I"}}}',
    asim: '{"TimeGenerated":"T","Object":"R","Operation":"O","EventOriginalType":"C","EventOriginalResultDetails":"S","EventOriginalSeverity":"L","SrcIpAddr":"A","ActorUsername":"I","correlationId":"X"}',
    cim: '{"_time":"T","object_id":"R","command":"O","change_type":"C","result":"S","severity":"L","src":"A","user":"I","correlationId":"X"}',
    udm: '{"metadata":{"event_timestamp":"T","product_event_type":"O"},"target":{"resource":{"name":"R"}},"security_result":[{"category_details":["C"],"action_details":"S","severity_details":"L"}],"principal":{"ip":["A"],"user":{"userid":"I"}},"correlationId":"X"}',
    csl: '{"TimeGenerated":"T","DeviceExternalID":"R","DeviceAction":"O","DeviceEventCategory":"C","EventOutcome":"S","LogSeverity":"L","SourceIP":"A","SourceUserName":"I","correlationId":"X"}',
    cef: '{"rt":"T","deviceExternalId":"R","act":"O","cat":"C","outcome":"S","Severity":"L","src":"A","suser":"I","correlationId":"X"}',
    leef: '{"devTime":"T","resourceId":"R","operationName":"O","cat":"C","resultType":"S","sev":"L","src":"A","usrName":"I","correlationId":"X"}',
  }),
)('gives the names of %s, and changes nothing the second time', async (format, expected) => {
  expect(await renamed(JSON.stringify(log), { format })).toBe(expected);
  expect(await renamed(expected, { format })).toBe(expected);
});

it('keeps every token of what it moves and of what it leaves', async () => {
  const body =
    '{"records":[{"\\u0074ime":1.50,"\\u006e":12345678901234567890,"event":{"k":1E-07},"category":"\\u00e9"}]}';
  const { texts } = await runStep([body], splitRecords(), normalize({ format: 'ecs' }));
  expect(texts).toEqual([
    '{"@timestamp":1.50,"\\u006e":12345678901234567890,"event":{"k":1E-07,"provider":"\\u00e9"}}',
  ]);
});

it.each([
  ['a name in another letter case', '{"Level":4}', '{"log":{"level":4}}'],
  ['the time of a gateway', '{"timeStamp":"T"}', '{"@timestamp":"T"}'],
  ['the time of Log Analytics', '{"TimeGenerated":"T"}', '{"@timestamp":"T"}'],
  ['the usual time before another', '{"TimeGenerated":1,"time":2}', '{"TimeGenerated":1,"@timestamp":2}'],
  ['the exact name before another', '{"level":"a","Level":4}', '{"log":{"level":"a"},"Level":4}'],
  [
    'the user among the claims',
    `{"identity":{"claims":{"${UPN}":"u","n":1.0}}}`,
    '{"source":{"user":{"name":"u"}},"identity":{"claims":{"n":1.0}}}',
  ],
])('takes %s', async (_, record, expected) => {
  expect(await renamed(record)).toBe(expected);
});

it.each([
  ['a field whose new place is taken', '{"time":1, "@timestamp":2}'],
  ['a field with text in its way', '{"event":"login","category":"C"}'],
  ['a field with an array in its way', '{"event":[{}],"category":"C"}'],
  ['what is no text or number', '{"identity":{"a":1},"level":null,"time":[]}'],
  ['an array', '[{"time":1}]'],
  ['plain text', 'door is ajar'],
])('leaves %s alone', async (_, record) => {
  expect(await renamed(record)).toBe(record);
});

it("adds the user's fields to the table, and lets them override it", async () => {
  const fields = {
    '$.properties.agent': '$.user_agent.original',
    '$.Category': '$.tags[0]',
    '$.identity': null,
    '$.extra': '$.extra.inner',
  };
  const record = `{"category":"C","identity":{"claim":{"${UPN}":"u"}},"properties":{"agent":"curl"},"extra":{"n":1.0},"level":"L"}`;
  expect(await renamed(record, { fields })).toBe(
    `{"tags":["C"],"identity":{"claim":{"${UPN}":"u"}},"user_agent":{"original":"curl"},"properties":{},"extra":{"inner":{"n":1.0}},"log":{"level":"L"}}`,
  );
});

it('takes a quoted name of the user exactly', async () => {
  const fields = { '$["Level"]': '$.a', '$["site"]': '$.b' };
  expect(await renamed('{"Level":1,"Site":2}', { fields })).toBe('{"a":1,"Site":2}');
});

it('loses no value, whatever is in the way', async () => {
  const name = fc.constantFrom(...Object.keys(log), 'event', 'metadata', 'source', 'user', 'ip', 'src', 'resources');
  const { object } = fc.letrec((tie) => ({
    object: fc.dictionary(name, fc.oneof({ maxDepth: 2 }, fc.nat(), fc.array(fc.nat()), tie('object')), { maxKeys: 6 }),
  }));
  const records = fc.sample(object, { numRuns: 200, seed: 1 }).map((record) => JSON.stringify(record));
  const numbersIn = (text) => JSON.stringify(JSON.parse(text)).match(/\d+/g)?.sort();
  for (const format of FIELD_FORMATS) {
    const { texts } = await runStep(records, normalize({ format }));
    expect(texts).not.toEqual(records);
    expect(texts.map(numbersIn)).toEqual(records.map(numbersIn));
  }
});

it.each([
  [{ format: 'gelf' }, /normalize: format: .*"ecs"/],
  [{ format: 'ecs', fields: { level: '$.a' } }, 'fields.level: expected a path of names'],
  [{ format: 'ecs', fields: { '$.a[0]': '$.b' } }, 'expected a path of names as the key'],
  [{ format: 'ecs', fields: { '$.a': '$.b[1]' } }, 'fields.$.a: expected null'],
  [{ format: 'ecs', fields: { '$.a': '$' } }, 'fields.$.a: expected null'],
])('refuses %j', (options, message) => {
  expect(() => normalize(options)).toThrow(message);
});

it('has the table that its page shows', () => {
  const page = readFileSync(new URL('../../docs/normalize.md', import.meta.url), 'utf8');
  for (const { from, to } of TABLE) {
    for (const formats of [FIELD_FORMATS.slice(0, 4), FIELD_FORMATS.slice(4)]) {
      const cells = [from[0], ...formats.map((format) => to[format])];
      expect(page).toContain(`| ${cells.map((path) => (path ? `\`${path.slice(2)}\`` : '–')).join(' | ')} |`);
    }
  }
});
