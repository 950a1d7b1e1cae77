import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { Payload } from '../../../src/records/payload.js';
import { Splitter } from '../../../src/records/split/splitter.js';
import { payloadCase } from '../payload-cases.js';
import { custom, split } from './support.js';

const recordsOf = (...args) => split(...args)?.records;

describe('records', () => {
  it('are slices of the event, unless they have whitespace to lose', () => {
    const body = Buffer.from('{ "records": [ {"a":"x y"}, {"a": 1} ] }');
    const { pieces } = new Splitter(['azure_records']).split(new Payload(body), {});
    const isInBody = ({ bytes }) => bytes.buffer === body.buffer && bytes.byteOffset - body.byteOffset < body.length;
    expect(pieces.map((record) => [record.text(), isInBody(record)])).toEqual([
      ['{"a":"x y"}', true],
      ['{"a":1}', false],
    ]);
  });

  it('can still be read once a body has more members than are remembered', () => {
    const wide = `[${'0,'.repeat(2 ** 20)}7]`;
    const { pieces } = new Splitter(['json_array']).split(new Payload(Buffer.from(`[${wide},{"a":1}]`)), {});
    expect([pieces[0].get(`$[${2 ** 20}]`), pieces[1].get('$.a')]).toEqual([7, 1]);
  });
});

describe('an array rule', () => {
  const at = (path, more = {}) => custom({ type: 'array', path, ...more });

  it.each([
    ['$.a.b', '{"z":[0],"a":{"b":[1,2]}}'],
    ['$.a.b[*]', '{"a":{"\\u0062":[1,2]}}'],
    ['$["a[*]"][1].c', '{"a[*]":[{"c":[0]},{"c":[1,2]}]}'],
    ['$[*][*]', '[[1],[],[2]]'],
    ['$.a[*].b', '{"a":[{"b":[1]},{"b":[]},{"b":[ 2 ]}]}'],
    ['$.a', '{"a":[1],"a":[2]}'],
    ['$.records', '{"Records":[1,2]}'],
    ['$.records', '{"x":0,"Records":[1],"RECORDS":[2]}'],
    ['$.records', `{"Records":[0],'x':{},"records":[1,2],"RECORDS":[3]}`],
    ['$.a.b[*].c', '{"A":{"B":[{"C":[1]},{"C":[0],"c":[2]}]}}'],
  ])('splits %s of %s', (path, body) => {
    expect(recordsOf(body, at(path))).toEqual(['1', '2']);
  });

  it.each(['{ "a": 1 }', '{"b":[1]}', '[1]', 'text', '{"a"'])('leaves %s whole', (body) => {
    expect(split(body, at('$.a'))).toBeUndefined();
  });

  it('leaves whole a body whose array has the name in another case, if the exact name is meant or is there', () => {
    expect([split('{"A":[1]}', at('$["a"]')), split('{"A":[1],"a":2}', at('$.a'))]).toEqual([undefined, undefined]);
  });

  it('salvages an array whose name is in another case', () => {
    expect(split('{"Records":[{"n":1},{"n":oops},{"n":3},{"n"', at('$.records'))).toMatchObject({
      records: ['{"n":1}', '{"n":3}'],
      rejects: ['{"n":oops}', '{"n"'],
    });
  });

  it.each(['{"order":7,"Records":[]}', '{"patient":"p","Records":[{"bp":120}]}'])(
    'of Azure is not that of %s',
    (body) => {
      expect(recordsOf(body)).toEqual([body]);
    },
  );

  it('copies a field in another case, unless the exact one is there', () => {
    const copy = { id: '$.id', site: '$.Data.site', none: '$["data"]["site"]' };
    const body = '{"id":1,"ID":2,"data":{"rows":[{}],"Site":3}}';
    expect(recordsOf(body, at('$.data.rows', { copy }))).toEqual(['{"id":1,"site":3}']);
  });

  it('copies fields from before and after the array, digit for digit, and overwrites none', () => {
    const copy = { id: '$.id', site: '$.data.site["x"]', gone: '$.gone' };
    const body = '{"id": 9007199254740993, "data":{"rows":[{"n":1.0},{"id":0},"s"], "site":{"x":[ 1 ]}}}';
    expect(recordsOf(body, at('$.data.rows', { copy }))).toEqual([
      '{"id":9007199254740993,"site":[1],"n":1.0}',
      '{"site":[1],"id":0}',
      '{"id":9007199254740993,"site":[1],"value":"s"}',
    ]);
  });

  it('copies fields into the records that it salvages', () => {
    const result = split(`{"id":'x',"rows":[{"n":1},{"n":oops},{"n":3},{"n"`, at('$.rows', { copy: { id: '$.id' } }));
    expect(result).toMatchObject({
      records: ['{"id":"x","n":1}', '{"id":"x","n":3}'],
      rejects: ['{"n":oops}', '{"n"'],
    });
  });

  it('takes NSG flow logs down to tuples', () => {
    const tuples = recordsOf(payloadCase('nested-flow-arrays').body, ['nsg_flow_logs', 'azure_records']);
    const common = {
      time: '2025-06-03T09:15:01.1200000Z',
      category: 'NetworkSecurityGroupFlowEvent',
      resourceId: expect.stringMatching(/FENCE$/),
      Version: 2,
      rule: 'AllowKiln',
      mac: '00005E005301',
    };
    expect(tuples.map((tuple) => JSON.parse(tuple))).toEqual([
      { ...common, flowTuple: '1748942101,192.0.2.4,198.51.100.9,50122,443,T,O,A,B,,,,' },
      { ...common, flowTuple: '1748942103,192.0.2.4,198.51.100.9,50122,443,T,O,A,E,6,840,5,2210' },
    ]);
  });

  it('takes VNet flow logs down to tuples, and passes on the other records of the event', () => {
    const flowGroups = [
      { rule: 'in', flowTuples: ['t1'] },
      { rule: 'out', flowTuples: ['t2'] },
    ];
    const flow = { category: 'FlowLogFlowEvent', flowRecords: { flows: [{ aclID: 'acl', flowGroups }] } };
    const body = JSON.stringify({ records: [flow, { category: 'Other' }] });
    expect(recordsOf(body, ['nsg_flow_logs', 'vnet_flow_logs'])).toEqual([
      '{"category":"FlowLogFlowEvent","aclID":"acl","rule":"in","flowTuple":"t1"}',
      '{"category":"FlowLogFlowEvent","aclID":"acl","rule":"out","flowTuple":"t2"}',
      '{"category":"Other"}',
    ]);
  });
});

describe('a text rule', () => {
  it.each([
    [{ type: 'lines' }, '\ufeffé one \r\n\r\n  \n🔥 two'],
    [{ type: 'delimiter', delimiter: '→|' }, 'é one →|→|🔥 two→|'],
    [{ type: 'regex', pattern: '(;)+' }, 'é one ;;🔥 two'],
    [{ type: 'regex', pattern: '(?=🔥)|(?<=\\ud83d)' }, 'é one 🔥 two'],
  ])('%j keeps all but separators and blank pieces', (rule, body) => {
    expect(recordsOf(body, custom(rule))).toEqual(['é one ', '🔥 two']);
  });

  it('keeps a stack trace with its line', () => {
    const rule = { type: 'regex', pattern: '\\n(?=\\d{4}-)' };
    expect(recordsOf('2025-1 a\n  at b\n2025-2 c', custom(rule))).toEqual(['2025-1 a\n  at b', '2025-2 c']);
  });
});

describe('the first rule whose condition holds wins', () => {
  const body = '{"kind": 1.0, "a": [1]}';
  const event = { hub: 'Logs', properties: { version: 2 } };

  it.each([
    [{ source: 'LOGS' }, { source: 'log' }],
    [{ source: ['a', 'logs'] }, { source: ['a'] }],
    [{ properties: { version: '2' } }, { properties: { missing: 'undefined' } }],
    [{ contains: '"kind"' }, { contains: 'Kind' }],
    [{ matches: '^\\{"k' }, { matches: '^k' }],
    [{ fields: { '$.kind': '1.0', '$.a[0]': 1 } }, { fields: { '$.kind': '1.0', '$.a[0]': 2 } }],
    [
      { source: 'logs', contains: 'a' },
      { source: 'logs', contains: 'z' },
    ],
  ])('%j holds, and %j does not', (holds, fails) => {
    const rules = (when) => custom({ when, type: 'lines' }, { type: 'array', path: '$.a' });
    expect([recordsOf(body, rules(holds), event), recordsOf(body, rules(fails), event)]).toEqual([[body], ['1']]);
  });

  it('lets an array rule follow azure_records, but not a values rule that has a condition', () => {
    const array = custom({ type: 'array', path: '$.a' });
    expect(recordsOf(body, ['azure_records', ...array])).toEqual(['1']);
    expect(recordsOf(body, [...custom({ type: 'values', when: { source: 'logs' } }), ...array])).toHaveLength(1);
  });

  it.each(['ajar', '2025-01-01 ajar', '[INFO] ajar', '[12] ajar', '42\najar', "'ajar'", '"door" ajar'])(
    'rejects the text %j whole, unless a later rule takes it',
    (text) => {
      expect(split(text)).toMatchObject({ records: [], rejects: [text] });
      expect(split(text, ['azure_records', 'whole'])).toBeUndefined();
      expect(split(text, ['json_array'])).toBeUndefined();
      expect(recordsOf(text, ['azure_records', 'lines'])).toEqual(text.split('\n'));
    },
  );

  it('reads the body inside its wrappings, and leaves those on an event that stays whole', () => {
    const wrapped = gzipSync(`\ufeff${JSON.stringify(body)}`);
    expect(recordsOf(wrapped, custom({ when: { contains: '"kind"' }, type: 'array', path: '$.a' }))).toEqual(['1']);
    expect(split(wrapped, ['json_array'])).toBeUndefined();
  });

  it.each(['"[INFO] ajar"', '"text"', '"[\\"\\ud83d\\"]"', JSON.stringify(JSON.stringify('[1]'))])(
    'keeps the string %s as it is',
    (text) => expect(recordsOf(text)).toEqual([text]),
  );
});

describe('limits', () => {
  const limits = { maxEventBytes: 1000, maxRecordsPerEvent: 20 };
  const copying = custom({ type: 'array', path: '$.a', copy: { big: '$.big' } });

  it.each([
    ['maxEventBytes allows (1000)', `"${'x'.repeat(999)}"`, undefined],
    ['inflates to more bytes than maxEventBytes', gzipSync(' '.repeat(1001)), undefined],
    ['inflated or copied', gzipSync(`[{"a": "${'x'.repeat(600)}"}]`), undefined],
    ['inflated or copied', `["${'\u0001'.repeat(200)}"]`, undefined],
    ['inflated or copied', JSON.stringify(JSON.stringify(['x'.repeat(400)])), undefined],
    ['inflated or copied', JSON.stringify({ big: 'x'.repeat(400), a: [1, 2, 3] }), copying],
    ['maxRecordsPerEvent allows (20)', JSON.stringify(Array(21).fill(0)), undefined],
    ['maxRecordsPerEvent allows (20)', 'x\n'.repeat(21), ['lines']],
    ['gzip data is damaged', gzipSync('[1]').subarray(0, -3), undefined],
    ['Not UTF-8', Buffer.from('\ufeff{"records":[1]}', 'utf16le'), undefined],
  ])('rejects the whole event, saying "%s"', (reason, body, rules) => {
    const rejects = [body.toString()];
    expect(split(body, rules, { limits })).toMatchObject({
      records: [],
      rejects,
      reasons: [expect.stringContaining(reason)],
    });
  });

  it('takes an event that is just within them, and charges what it inflates', () => {
    const result = split(gzipSync(JSON.stringify(Array(20).fill(0)).padEnd(1000)), undefined, { limits });
    expect(result.records).toHaveLength(20);
    expect(result.madeBytes).toBeGreaterThanOrEqual(1000);
  });

  it('inflates every member of a gzip body', () => {
    expect(recordsOf(Buffer.concat([gzipSync(`[1${' '.repeat(5000)}]`), gzipSync('[2]')]))).toEqual(['1', '2']);
  });
});

it.each([
  [['azure_record'], 'did you mean azure_records?'],
  ['azure_records', 'expected a list'],
  [custom({ type: 'arrays' }), '0.rules.0.type'],
  [custom({ type: 'array', pth: '$' }), 'did you mean path?'],
  [custom({ type: 'array', path: 'records' }), '0.rules.0.path: not a path'],
  [custom({ type: 'array', path: '$.a', copy: { x: '$.b[*].c' } }), 'copy.x'],
  [custom({ type: 'array', path: '$.a.b', copy: { x: '$.a' } }), 'copy.x'],
  [custom({ type: 'array', path: '$.a', copy: { x: '$.A' } }), 'copy.x'],
  [custom({ type: 'lines', when: { contains: undefined } }), 'when: expected at least one of'],
  [custom({ type: 'regex', pattern: '(' }), 'Invalid regular expression'],
  [custom({ type: 'delimiter', delimiter: '' }), '0.rules.0.delimiter'],
  [custom({ type: 'lines', when: { fields: { kind: 1 } } }), 'fields.kind: not a path'],
])('refuses the rules %j', (rules, message) => {
  const refusal = { code: 'invalid-option', message: expect.stringContaining(message) };
  expect(() => new Splitter(rules)).toThrow(expect.objectContaining(refusal));
});
