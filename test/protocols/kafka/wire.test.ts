import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Wire } from '../../../src/protocols/kafka/wire.js';
import { answerOf, ask } from './answers.js';

const newWire = () => new Wire({ write() {} }, '');
const whole = (answer) => answer.take(answer.bytesLeft);

test('each request gets its own answer, however the reads are cut, and though their buffer is used again', async () => {
  const payloads = fc.array(fc.uint8Array({ maxLength: 30 }).map(Buffer.from), { minLength: 1 });
  const holds = async (sent, readBytes) => {
    const wire = newWire();
    const answers = sent.map(() => ask(wire, whole));
    const stream = Buffer.concat(sent.map((payload, index) => answerOf(index + 1, payload)));
    const lent = Buffer.alloc(readBytes);
    for (let at = 0; at < stream.length; at += readBytes) wire.receive(lent.subarray(0, stream.copy(lent, 0, at)));
    lent.fill(0);
    expect(await Promise.all(answers)).toEqual(sent);
  };
  await fc.assert(fc.asyncProperty(payloads, fc.integer({ min: 1, max: 50 }), holds), { seed: 1 });
});

test('an answer that is read in part, or past its end, does not spoil the next', async () => {
  const wire = newWire();
  const answers = [ask(wire, (answer) => answer.take(1)), ask(wire, (answer) => answer.take(4)), ask(wire, whole)];
  wire.receive(Buffer.concat(['abc', 'def', 'ghi'].map((text, index) => answerOf(index + 1, Buffer.from(text)))));
  const outcomes = await Promise.all(answers.map((answer) => answer.then(String, String)));
  expect(outcomes).toEqual(['a', 'RangeError: a field runs past the end', 'ghi']);
});

test.each([
  ['for another request', answerOf(2, Buffer.alloc(0))],
  ['in another protocol', Buffer.from('HTTP/1.1 400 Bad Request')],
  ['of a negative size', Buffer.from('ffffffff00000001', 'hex')],
])('refuses an answer %s', (_, bytes) => {
  const wire = newWire();
  ask(wire, whole);
  expect(() => wire.receive(bytes)).toThrow('fits no request');
});
