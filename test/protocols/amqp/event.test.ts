import fc from 'fast-check';
import rhea from 'rhea';
import { describe, expect, it } from 'vitest';
import { AmqpEvent } from '../../../src/protocols/amqp/event.js';
import { NULL_BODY } from '../../../src/records/payload.js';

const { types, message } = rhea;
const PARTITION = { hub: 'in', partitionId: '3' };
const STAMP = {
  'x-opt-sequence-number': types.wrap_long(7),
  'x-opt-offset': '2:64:-1',
  'x-opt-enqueued-time': new Date(1_700_000_000_000),
};

const encode = (fields) =>
  message.encode({ ...fields, message_annotations: { ...STAMP, ...fields.message_annotations } });
const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');

/** Decodes from the middle of a buffer, as a receiver does. */
function decode(bytes) {
  const padded = Buffer.concat([Buffer.alloc(5, 0xff), bytes, Buffer.alloc(5, 0x40)]);
  return new AmqpEvent(PARTITION, padded, 5, 5 + bytes.length, 99);
}

const withoutBody = encode({ body: null }).subarray(0, -4);
const FEW = { maxLength: 3, maxKeys: 3 };
const binary = fc.uint8Array({ maxLength: 300, size: 'max' }).map((bytes) => Buffer.from(bytes));
const text = fc.string({ unit: 'binary', maxLength: 80, size: 'max' });
const name = fc.string().filter((key) => !(key in Object.prototype));
const scalar = fc.oneof(
  fc.constantFrom(null, true, false),
  text,
  binary,
  fc.date({ noInvalidDate: true }),
  fc.string().map(types.wrap_symbol),
  fc.nat(255).map(types.wrap_ubyte),
  fc.nat(65_535).map(types.wrap_ushort),
  fc.nat().map(types.wrap_uint),
  fc.maxSafeNat().map(types.wrap_ulong),
  fc.integer({ min: -128, max: 127 }).map(types.wrap_byte),
  fc.integer({ min: -32_768, max: 32_767 }).map(types.wrap_short),
  fc.integer().map(types.wrap_int),
  fc.integer().map((value) => types.wrap_long(value * 1021)),
  fc.float().map(types.wrap_float),
  fc.double().map(types.wrap_double),
  fc.array(fc.integer()).map((items) => types.wrap_array(items, 0x71)),
  fc.array(text, FEW).map((items) => types.wrap_array(items, 0xb1)),
);
const { value } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 3 }, scalar, fc.array(tie('value'), FEW), fc.dictionary(name, tie('value'), FEW)),
}));
const anyMessage = fc.record(
  {
    body: binary.map((bytes) => message.data_section(bytes)),
    durable: fc.boolean(),
    delivery_annotations: fc.dictionary(name, scalar, FEW),
    message_annotations: fc.dictionary(name, value, FEW),
    application_properties: fc.dictionary(name, value, FEW),
    message_id: fc.oneof(text, fc.nat()),
    user_id: binary,
    subject: text,
    content_type: fc.string(),
    creation_time: fc.date({ noInvalidDate: true }),
    group_sequence: fc.nat(),
    reply_to_group_id: text,
    footer: fc.dictionary(name, scalar, FEW),
  },
  { requiredKeys: ['body'] },
);

describe('AmqpEvent', () => {
  it('decodes any message as rhea does', () => {
    fc.assert(
      fc.property(anyMessage, (fields) => {
        const bytes = encode(fields);
        const theirs = message.decode(bytes);
        const ours = decode(bytes);
        const annotations = Object.entries(theirs.message_annotations).filter(([key]) => !(key in STAMP));
        expect(ours.defect).toBeUndefined();
        expect(ours.value.bytes).toEqual(theirs.body.content);
        expect(ours.properties).toEqual(theirs.application_properties ?? {});
        expect(ours.systemProperties).toEqual({
          ...Object.fromEntries(annotations),
          messageId: theirs.message_id,
          userId: theirs.user_id,
          subject: theirs.subject,
          contentType: theirs.content_type,
          creationTime: theirs.creation_time,
          groupSequence: theirs.group_sequence,
          replyToGroupId: theirs.reply_to_group_id,
        });
        expect([ours.sequenceNumber, ours.offset, ours.byteLength]).toEqual([7, '2:64:-1', bytes.length]);
      }),
      { numRuns: 60 },
    );
  });

  it('never throws on a damaged message, then or later, and keeps its bytes', () => {
    const sound = fc.sample(anyMessage, { numRuns: 20, seed: 1 }).map(encode);
    const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });
    fc.assert(
      fc.property(fc.constantFrom(...sound), damage, fc.nat(3), (encoded, changes, cut) => {
        const whole = Buffer.from(encoded);
        for (const [at, byte] of changes) whole[at % whole.length] = byte;
        const bytes = whole.subarray(0, whole.length - cut);
        const event = decode(bytes);
        expect(event).toMatchObject({
          offset: expect.any(String),
          enqueuedTime: expect.any(Date),
          properties: expect.any(Object),
          systemProperties: expect.any(Object),
          partitionKey: undefined,
        });
        if (event.defect?.includes('not a valid')) expect(event.value.bytes.equals(bytes)).toBe(true);
      }),
      { numRuns: 500 },
    );
  });

  it('shows where the event came from', () => {
    expect(decode(encode({ body: 'x', message_annotations: { 'x-opt-partition-key': 'clé' } }))).toMatchObject({
      ...PARTITION,
      enqueuedTime: new Date(1_700_000_000_000),
      partitionKey: 'clé',
      systemProperties: {},
    });
  });

  it("takes a Kafka producer's key as the partition key", () => {
    const event = decode(encode({ body: 'x', message_annotations: { 'x-opt-kafka-key': Buffer.from('clé') } }));
    expect(event.partitionKey).toBe('clé');
  });

  it('keeps the properties that the SDK mangles', () => {
    const application_properties = {
      binary: Buffer.from('ab'),
      justSafe: types.wrap_long(Number.MAX_SAFE_INTEGER),
      justUnsafe: types.wrap_long(hex('0020000000000001')),
      least: types.wrap_long(hex('8000000000000000')),
      greatest: types.wrap_ulong(hex('ffffffffffffffff')),
      uuid: types.wrap_uuid(hex('00112233445566778899aabbccddeeff')),
      character: types.wrap_char(0x1f600),
      uri: types.wrap_described('sb://x', 'com.microsoft:uri'),
    };
    expect(decode(encode({ body: 'x', application_properties })).properties).toEqual({
      binary: Buffer.from('ab'),
      justSafe: Number.MAX_SAFE_INTEGER,
      justUnsafe: 2n ** 53n + 1n,
      least: -(2n ** 63n),
      greatest: 2n ** 64n - 1n,
      uuid: '00112233-4455-6677-8899-aabbccddeeff',
      character: '😀',
      uri: 'sb://x',
    });
  });

  it('keeps a property named __proto__ as data', () => {
    const { properties } = decode(Buffer.concat([withoutBody, hex('005374 c10d02 a109'), Buffer.from('__proto__A')]));
    expect(Object.entries(properties)).toEqual([['__proto__', true]]);
  });

  it.each([
    ['several data sections', message.data_sections([Buffer.from('ab'), Buffer.from('cd')]), 'abcd'],
    ['an empty data section', message.data_section(Buffer.alloc(0)), ''],
    ['a data section that holds null', message.data_section(null), ''],
    ['a null value', null, ''],
    ['a string value', 'héllo', 'héllo'],
    ['a binary value', Buffer.from('hi'), 'hi'],
    ['a number value', 1.5, '1.5'],
    ['a map value', { a: [types.wrap_long(hex('0020000000000001')), hex('ff')] }, '{"a":[9007199254740993,"/w=="]}'],
    ['a sequence', message.sequence_section([1, 'a']), '[1,"a"]'],
    ['several sequences', message.sequence_sections([[1], [[2], 3]]), '[1,[2],3]'],
  ])('reads %s', (_, body, expected) => {
    const event = decode(encode({ body }));
    expect([event.defect, event.value.text()]).toEqual([undefined, expected]);
  });

  it('gives the null body for each way of having none, and not for an empty one', () => {
    const bodies = [null, message.data_section(null), message.data_section(Buffer.alloc(0)), ''];
    const events = [withoutBody, ...bodies.map((body) => encode({ body }))].map(decode);
    expect(events.map(({ value }) => value === NULL_BODY)).toEqual([true, true, true, false, false]);
  });

  it('reads a message with no body, and one whose descriptors are spelled out', () => {
    const spelled = Buffer.concat([withoutBody, hex('00a310'), Buffer.from('amqp:data:binary'), hex('a0026869')]);
    expect([decode(withoutBody).value.text(), decode(spelled).value.text()]).toEqual(['', 'hi']);
  });

  it('counts a body that it had to make', () => {
    const bytes = encode({ body: message.data_sections([Buffer.alloc(100), Buffer.alloc(100)]) });
    const event = decode(bytes);
    expect([event.byteLength, event.value.buffer.buffer.byteLength]).toEqual([bytes.length + 200, 200]);
  });

  it.each([
    ['005375 a005 6869', 'cut short'],
    ['005375 01', 'not an AMQP type'],
    ['a0026869', 'no descriptor'],
    ['005374 a10161', 'wrong type'],
    ['005374 c10201 40', 'key with no value'],
    ['005377 c00301 4040', 'disagrees'],
    ['005377 f000000005 ffffffff 40', 'empty values'],
    [`005377 ${'00'.repeat(10_000)}`, 'nested'],
    ['005377 40 005375 a000', 'more than one body'],
  ])('reports defect %#, and still knows its position', (tail, problem) => {
    const event = decode(Buffer.concat([withoutBody, hex(tail)]));
    expect(event).toMatchObject({ defect: expect.stringContaining(problem), sequenceNumber: 7, offset: '2:64:-1' });
  });

  it('places an event with no sequence number after the one before', () => {
    expect(decode(message.encode({ body: 'x' }))).toMatchObject({
      defect: 'The event has no sequence number.',
      sequenceNumber: 99,
      offset: '',
    });
  });
});
