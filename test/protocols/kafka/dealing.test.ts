import { readFileSync } from 'node:fs';
import kafkajs from 'kafkajs';
import { expect, test } from 'vitest';
import { assign, assignedPartitions, range, wholeHub } from '../../../src/protocols/kafka/dealing.js';

const fixture = (name) =>
  Buffer.from(readFileSync(new URL(`../../fixtures/formats/${name}.hex`, import.meta.url), 'utf8').trim(), 'hex');
const subscription = (hub, count) => range(hub, count).metadata;
const whole = (hub, count, readIn) => wholeHub(hub, count, readIn).metadata;
const foreign = (...topics) => kafkajs.AssignerProtocol.MemberMetadata.encode({ version: 1, topics });

async function deal(subscriptions, hub, ask = () => expect.unreachable('The members have said.')) {
  const members = Object.entries(subscriptions).map(([memberId, memberMetadata]) => ({ memberId, memberMetadata }));
  const dealt = await assign(members, ask);
  return Object.fromEntries(
    dealt.map((each) => [each.memberId, assignedPartitions(hub, each.memberAssignment).join('')]),
  );
}

test('deals ranges in the order of the members, by the highest count that any of them knows', async () => {
  const members = {
    c: subscription('logs', 4),
    a: subscription('logs', 7),
    b: foreign('logs'),
    d: subscription('x', 2),
  };
  expect(await deal(members, 'logs')).toEqual({ a: '012', b: '34', c: '56', d: '' });
});

test('leaves spare members with nothing', async () => {
  expect(await deal({ a: subscription('logs', 1), b: subscription('logs', 1) }, 'logs')).toEqual({ a: '0', b: '' });
});

test("asks the broker about a topic that only others' clients read", async () => {
  expect(await deal({ a: subscription('logs', 1), b: foreign('x') }, 'x', async () => 2)).toEqual({ a: '', b: '01' });
});

test('understands the subscription of the first release', async () => {
  expect(await deal({ a: fixture('kafka-subscription-v1') }, 'logs')).toEqual({ a: '0123' });
});

test('deals a whole hub to the member that read it last, or else to the first', async () => {
  const members = { a: whole('logs', 4, 0), b: whole('logs', 3, 2), c: whole('logs', 3, 5), d: whole('x', 2, 9) };
  expect(await deal(members, 'logs')).toEqual({ a: '', b: '', c: '0123', d: '' });
  expect(await deal({ b: whole('logs', 2, 0), a: whole('logs', 2, 0) }, 'logs')).toEqual({ a: '01', b: '' });
});

test('understands the first subscription to a whole hub', async () => {
  const members = { a: whole('logs', 1, 6), b: fixture('kafka-whole-hub-v1') };
  expect(await deal(members, 'logs')).toEqual({ a: '', b: '0123' });
  expect(wholeHub('logs', 4, 7).name).toBe('rxhub-whole-hub-v1');
});
