import { readFileSync } from 'node:fs';
import kafkajs from 'kafkajs';
import { expect, test } from 'vitest';
import { assign, assignedPartitions, subscription } from '../../../src/protocols/kafka/coordinator.js';

const FIXTURE = new URL('../../fixtures/formats/kafka-subscription-v1.hex', import.meta.url);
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
  const released = Buffer.from(readFileSync(FIXTURE, 'utf8').trim(), 'hex');
  expect(await deal({ a: released }, 'logs')).toEqual({ a: '0123' });
});
