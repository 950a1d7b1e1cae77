import { createHash, createHmac } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { describe, expect, it, onTestFinished } from 'vitest';
import {
  fromEventHubs,
  groupByKey,
  mapValue,
  routeTo,
  sendBatches,
  splitRecords,
  storeAndForward,
  toEventHubs,
} from '../../src/index.js';
import { hashField, maskField, removeFields, selectFields } from '../../src/operators/redact-fields.js';
import { fromEvents } from '../../src/testing/from-events.js';
import { startLocalHub } from '../../src/testing/index.js';
import { collect } from '../helpers/pipeline.js';
import { temporaryFolder } from '../helpers/process.js';
import { letterBox, quiet, runStep } from '../records/run-step.js';
import { recordTelemetry } from '../telemetry/recording.js';

const key = '0123456789abcdef';
const hmac = (text) => createHmac('sha256', key).update(text).digest('hex');
const sha256 = (text) => createHash('sha256').update(text).digest('hex');
const SECRET = '4111111111111111';
const failing = mapValue(() => {
  throw new Error('no');
});

async function runEvents(events, ...steps) {
  const [deadLetter, records, warnings] = [letterBox(), [], []];
  const logger = { ...quiet, warn: (_fields, message) => warnings.push(message) };
  await fromEvents(events, { deadLetter, logger })
    .pipe(...steps)
    .forEach((record) => {
      records.push(record);
      record.ack();
    });
  return { records, warnings, letters: deadLetter.letters };
}

describe.each([
  ['removeFields', (path) => removeFields([path]), sha256],
  ['maskField', (path) => maskField({ path, pattern: '\\d{16}' }), sha256],
  ['hashField', (path) => hashField({ path, key }), hmac],
])('%s', (name, redact, digest) => {
  it.each([
    ['twins', `{"p":{"card":"${SECRET}","card":"${SECRET}"},"p":{"card":"${SECRET}"}}`],
    ['other letter cases', `{"p":{"card":"","CARD":"${SECRET}"},"P":{"Card":"${SECRET}"}}`],
    ['escapes', `{"\\u0050":{"c\\u0061rd":"\\u0034${SECRET.slice(1)}"}}`],
    ['a number', `{"p":{"card":${SECRET}}}`],
    ['an object and an array', `{"p":{"card":{"${SECRET}":[["${SECRET}"]]}}}`],
    ['a byte order mark and padding', `\uFEFF{ "p" : { "card" : "${SECRET}" } }\n\0`],
    ['a plain value', { p: new Map([['card', BigInt(SECRET)]]) }],
  ])('misses nothing in %s', async (_, record) => {
    const { texts } = await runStep([record], redact('$.p.card'));
    expect(texts).toHaveLength(1);
    expect(JSON.stringify(JSON.parse(texts[0]))).not.toContain(SECRET.slice(1));
  });

  const json = `{"p":{"card":"${SECRET}"}}`;
  it.each([
    ['an array', `{"p":[{"Card":"${SECRET}"}]}`, 'Write [*]'],
    ['an array of records', `[${json}]`, 'Write [*]'],
    ['an envelope that was not split', `{"records":[${json}]}`, 'splitRecords'],
    ['an envelope in another letter case', `{"Records":[${json}]}`, 'splitRecords'],
    ["another sender's envelope", `{"next":null,"value":[${json}]}`, 'inside $.value'],
    ['JSON in a string', JSON.stringify({ p: `{"c\\u0061rd":"${SECRET}"}` }), 'decodeField'],
    ['single quotes in a string, cut short', `{"p":"log: {'card': '${SECRET}"}`, 'decodeField'],
    ['a record that is one string', JSON.stringify(json), 'not a JSON object'],
    ['gzip', gzipSync(json), 'splitRecords'],
    ['UTF-16', Buffer.from(json, 'utf16le'), 'not valid JSON'],
    ['two records', json + json, 'not valid JSON'],
    ['text', `card=${SECRET}`, 'wrap'],
  ])('rejects %s', async (_, record, cure) => {
    const { texts, letters } = await runStep([record], redact('$.p.card'));
    expect([texts, letters.map(({ reason }) => reason)]).toEqual([[], [expect.stringContaining(cure)]]);
    expect(letters[0].reason).not.toContain(SECRET);
  });

  it('rejects one value where its path expects a list of them', async () => {
    expect((await runStep([`{"cards":"${SECRET}"}`], redact('$.cards[*]'))).letters).toHaveLength(1);
  });

  it('passes a record that cannot hold the field', async () => {
    const records = ['{}', '{"p":null}', '{"p":7}', '{"p":"a card"}', '{"p":[{"other":1}]}'];
    expect((await runStep(records, redact('$.p.card'))).texts).toEqual(records);
  });

  it('leaves the value in no later dead letter, as bytes or as a key', async () => {
    const event = { body: gzipSync(`{"records":[${json}]}`), partitionKey: SECRET };
    const { letters } = await runEvents([event], splitRecords(), redact('$.p.card'), failing);
    expect(letters.map(({ key, origin }) => [key, origin.partitionKey])).toEqual([[digest(SECRET), digest(SECRET)]]);
    expect(JSON.stringify(letters)).not.toContain(SECRET);
  });

  it('keeps an inherited key that is another value', async () => {
    const { records } = await runEvents([{ body: json, partitionKey: '41' }], redact('$.p.card'));
    expect(records[0].key).toBe('41');
  });

  it('hides a chosen key, unless it only removes the field', async () => {
    const { records } = await runStep([JSON.parse(json)], groupByKey('$.p.card'), redact('$.p.card'));
    expect(records[0].key).toBe(name === 'removeFields' ? SECRET : digest(SECRET));
  });

  it('warns of a path that never matches', async () => {
    const { warnings } = await runEvents([{ body: json }], redact('$.p.crad'));
    expect(warnings).toEqual([expect.stringContaining('$.p.crad matched nothing in 1 record')]);
  });
});

it('removes elements by the indexes that they had', async () => {
  expect((await runStep(['[0,1,2]'], removeFields(['$[0]', '$[1]']))).texts).toEqual(['[2]']);
});

it("selects fields in the record's order, and hides a key that it left out", async () => {
  const body = '{"user":"ann","to":[{"id":1.0,"x":0},{"x":0}],"Time":1}';
  const events = ['ann', '1.0'].map((partitionKey) => ({ body, partitionKey }));
  const { records } = await runEvents(events, selectFields(['$.time', '$.to[*].id', '$.none.a']));
  expect(records[0].value.text()).toBe('{"to":[{"id":1.0}],"Time":1}');
  expect(records.map(({ key }) => key)).toEqual([sha256('ann'), '1.0']);
});

it('hashes one value alike however it is spelled', async () => {
  const { records } = await runStep(['{"a":["7","\\u0037",7,null,{ "b":1 }]}'], hashField({ path: '$.a[*]', key }));
  expect(records[0].value.get('$.a')).toEqual([hmac('7'), hmac('7'), hmac('7'), null, hmac('{"b":1}')]);
});

it.each([undefined, '', 'hunter2', ' '.repeat(20), Buffer.alloc(15)])(
  'refuses the key %j, and does not quote it',
  (weak) => {
    expect(() => hashField({ path: '$.a', key: weak })).toThrow(/^hashField: key: (?!.*hunter2)/);
  },
);

it('masks every match, keeps other tokens, and takes the replacement as text', async () => {
  const step = maskField({ path: '$', pattern: /x*/y, replacement: '$&"', ignoreCase: true });
  expect((await runStep(['{"a":"1x2XX","b":["\\u00e9",1.0]}'], step)).texts).toEqual([
    '{"a":"1$&\\"2$&\\"","b":["\\u00e9",1.0]}',
  ]);
});

it.each([
  ['[\\w.+]+@[\\w.]+', String.raw`{"to":"ann\u0040example.com"}`, '{"to":"***"}'],
  ['[\\w.+]+@[\\w.]+', String.raw`{"to":"ann\u002Bhr@example.com"}`, '{"to":"***"}'],
  ['\\b\\d{13,19}\\b', String.raw`{"note":"Card:\n${SECRET}\n"}`, String.raw`{"note":"Card:\n***\n"}`],
  ['/users/\\w+', String.raw`{"url":"\/users\/ann\/a"}`, String.raw`{"url":"***\/a"}`],
  ['"pin":"\\d+"', JSON.stringify({ body: '{"pin":"12"}' }), '{"body":"{***}"}'],
  ['\\bom\\b', String.raw`CORP\tom`, String.raw`CORP\tom`],
])('masks %s through the escapes of %s', async (pattern, log, masked) => {
  const { records } = await runStep([{ log }], maskField({ path: '$', pattern }));
  expect(records[0].value.json()).toEqual({ log: masked });
});

it.each([
  ['\b\\d+\b', 'single quotes'],
  ['/\\d+/g', 'slashes'],
  ['\\p{L}+', 'plain letters'],
  ['[[:digit:]]+', 'plain letters'],
  ['\\A\\d+', 'plain letters'],
])('refuses the pattern %j, which would mask nothing', (pattern, cause) => {
  expect(() => maskField({ path: '$', pattern })).toThrow(cause);
});

it.each(['\\/a\\w+\\/', '/a\\w+', 'C:\\\\A\\w+', /\p{Lu}{3}/u])('takes the pattern %s', async (pattern) => {
  expect((await runStep([{ m: '/ann/ C:\\ANN' }], maskField({ path: '$.m', pattern }))).texts[0]).toContain('***');
});

it('rejects a string whose escapes spell escapes without end', async () => {
  const { letters } = await runStep([{ log: `\\${'u005c'.repeat(1e4)}` }], maskField({ path: '$', pattern: '@' }));
  expect(letters[0].reason).toContain('more levels of escapes than the limit');
});

it('takes no object for a batch, whatever its name', async () => {
  const { texts } = await runStep([{ data: { card: 1 } }], removeFields(['$.card']));
  expect(texts).toEqual(['{"data":{"card":1}}']);
});

it('hashes one user alike in any letter case, if asked to', async () => {
  const { texts } = await runStep(
    [{ u: 'JOSÉ@x' }, { u: 'josé@x' }],
    hashField({ path: '$.u', key, ignoreCase: true }),
  );
  expect(texts).toEqual(Array(2).fill(`{"u":"${hmac('josé@x')}"}`));
});

it.each(['$_', '$(_)', '%_%', '$'.concat('{_}')])('refuses the name of a variable, %s, as a key', (form) => {
  const named = form.replace('_', 'A_LONG_NAME_OF_THE_KEY');
  expect(() => hashField({ path: '$.u', key: named })).toThrow('is the name of a variable');
});

describe('a path that matches does not excuse another of its list', () => {
  it('from the warning', async () => {
    const { warnings } = await runEvents(
      [{ body: { a: { b: 1 }, card: 2 } }],
      removeFields(['$.a', '$.a.b', '$.crad']),
    );
    expect(warnings).toEqual([expect.stringContaining(': $.crad matched nothing')]);
  });

  it('from the look into an envelope', async () => {
    const event = { sender: 'a', records: [{ card: SECRET }] };
    const { texts, letters } = await runStep([event], removeFields(['$.sender', '$.card']));
    expect([texts, letters[0].reason]).toEqual([[], expect.stringContaining('splitRecords')]);
    expect((await runStep([event], removeFields(['$.records', '$.card']))).texts).toEqual(['{"sender":"a"}']);
  });
});

describe.each([
  ['maskField', maskField({ path: '$.card', pattern: '\\d+' }), sha256, () => '***'],
  ['hashField', hashField({ path: '$.card', key }), hmac, hmac],
])('copies of what %s hides', (_, redact, digest, cover) => {
  const properties = { text: SECRET, part: `card ${SECRET}`, bytes: Buffer.from(SECRET), other: 'shop 7', version: 7 };
  const covered = { ...properties, text: cover(SECRET), part: cover(`card ${SECRET}`), bytes: cover(SECRET) };
  const event = { body: { card: SECRET }, partitionKey: `shop/${SECRET}`, correlationId: SECRET, properties };

  it('are in no dead letter', async () => {
    const { letters } = await runEvents([event], redact, splitRecords(), failing);
    expect(letters[0].origin).toMatchObject({
      properties: covered,
      systemProperties: { correlationId: cover(SECRET) },
    });
    expect(JSON.stringify(letters)).not.toContain(SECRET);
  });

  it.each([
    ['directly', (sink) => sink],
    ['by a route', (sink) => routeTo([{ sink }])],
    ['through a disk queue', (sink) => storeAndForward(sink, { path: temporaryFolder(), logger: quiet })],
  ])('reach no hub %s', async (_, wrap) => {
    const hub = await startLocalHub({ hubs: { in: 1, out: 1 } });
    onTestFinished(() => hub.close());
    hub.publish('in', [event]);
    const common = { connectionString: hub.connectionString, logger: quiet };
    const source = fromEventHubs({ ...common, eventHub: 'in', stopWhenCaughtUp: true });
    await collect(source.pipe(redact, sendBatches(wrap(toEventHubs({ ...common, eventHub: 'out' })))));
    expect(hub.events('out')).toMatchObject([{ partitionKey: digest(event.partitionKey), properties: covered }]);
    expect(JSON.stringify(hub.events('out'))).not.toContain(SECRET);
  });

  it('are in no span, and nor is a record that it rejects', async () => {
    const telemetry = recordTelemetry();
    const parsing = mapValue(() => JSON.parse(`card ${SECRET}`));
    await runEvents([event, { ...event, body: `{"card":${SECRET}` }], redact, failing);
    await runEvents([event], parsing, redact);
    const spans = telemetry.ended.map(({ name, attributes, events, status }) => [name, attributes, events, status]);
    expect(telemetry.named('process')).toHaveLength(2);
    expect(JSON.stringify(spans)).not.toContain(SECRET);
  });

  it('are not seen in what has a short value by chance', async () => {
    const { records } = await runEvents([{ body: { card: 7 }, partitionKey: 'shop 7', properties }], redact);
    expect(records[0].origin).toMatchObject({ partitionKey: 'shop 7', properties });
  });
});

it.each([
  ['\\S+@\\S+', 'a'.repeat(1e6)],
  ['^(a+)+@', 'a'.repeat(60)],
])('rejects the record on which %s is slow, and goes on', async (pattern, text) => {
  const { texts, letters } = await runStep([{ m: text }, { m: 'a@' }], maskField({ path: '$.m', pattern }));
  expect([texts.length, letters[0].reason]).toEqual([1, expect.stringContaining('took longer than the limit')]);
});
