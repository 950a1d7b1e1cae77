import { once } from 'node:events';
import rhea from 'rhea';
import frames from 'rhea/lib/frames.js';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Outbox } from '../../../src/protocols/amqp/outbox.js';
import { BufferPool } from '../../../src/protocols/buffer-pool.js';

const FRAME_BYTES = 512;
const turn = () => new Promise(setImmediate);
const { accepted, rejected, released, received } = rhea.message;

/** A real link. Its transfers stop here, and the test says to rhea what the hub would. */
async function start() {
  const hub = rhea.create_container({ credit_window: 0 });
  hub.on('disconnected', () => {});
  const server = hub.listen({ host: '127.0.0.1', port: 0, max_frame_size: FRAME_BYTES });
  await once(server, 'listening');
  const { port } = server.address();
  const connection = rhea.create_container().connect({ host: '127.0.0.1', port, reconnect: false });
  connection.on('disconnected', () => {});
  onTestFinished(() => {
    connection.socket.destroy();
    server.close();
  });
  const sender = connection.open_sender('in');
  await once(sender, 'sender_open');

  const written = [];
  const write = (head, payload) => written.push(frames.read_frame(Buffer.concat([head, payload])));
  const [buffers, ended] = [new BufferPool(), new AbortController()];
  const outbox = new Outbox(sender, write, buffers, ended.signal);
  const outcomes = [];
  const hear = (frame) => {
    connection.amqp_transport.read(frames.write_frame(frames.amqp_frame(0, frame)));
    return turn();
  };
  return {
    written,
    outcomes,
    ended,
    giveBack: vi.spyOn(buffers, 'giveBack'),
    ids: () => written.map(({ performative }) => performative.delivery_id),
    send(...texts) {
      for (const text of texts) {
        const index = outcomes.push('open') - 1;
        const note = (outcome) => outcomes.splice(index, 1, outcome);
        outbox.send({ bytes: text.length, writeTo: (buffer) => buffer.subarray(0, buffer.write(text)) }).then(
          () => note('accepted'),
          (error) => note(error.condition ?? error.message),
        );
      }
    },
    /** Both count from the link's start. */
    allow(deliveries, transfers = 100) {
      const session = { next_incoming_id: 0, incoming_window: transfers, next_outgoing_id: 0, outgoing_window: 100 };
      return hear(frames.flow({ ...session, handle: 0, delivery_count: 0, link_credit: deliveries }));
    },
    answer: (first, last, outcome, settled = true) =>
      hear(frames.disposition({ role: true, first, last, settled, state: outcome?.described() })),
  };
}

test('sends in order, and no more than its credit', async () => {
  const link = await start();
  link.send('a', 'b', 'c');
  expect(link.ids()).toEqual([]);
  await link.allow(2);
  expect(link.ids()).toEqual([0, 1]);
  await link.allow(2);
  expect(link.ids()).toEqual([0, 1]);
  await link.allow(3);
  expect(link.written.map(({ payload }) => String(payload))).toEqual(['a', 'b', 'c']);
});

test("stops inside a batch when the session's window is full, and spends one credit on all its frames", async () => {
  const link = await start();
  const text = Array.from({ length: 300 }, (_, n) => n).join();
  link.send(text, 'b');
  await link.allow(2, 2);
  expect(link.ids()).toEqual([0, 0]);
  await link.allow(2, 4);
  expect(link.ids()).toEqual([0, 0, 0, 1]);
  expect(link.written.map(({ performative }) => performative.more)).toEqual([true, true, false, false]);
  expect(link.written.map(({ payload }) => payload).join('')).toBe(`${text}b`);
  expect(Math.max(...link.written.map(({ size }) => size))).toBeLessThanOrEqual(FRAME_BYTES);
});

test('an answer settles just its range, and only the buffers of accepted sends are used again', async () => {
  const link = await start();
  link.send(...'abcdefg');
  await link.allow(7);
  await link.answer(1, 2, accepted());
  await link.answer(3, undefined, rejected({ error: { condition: 'busy' } }));
  await link.answer(2, 4, released());
  await link.answer(5, 5, undefined);
  const not = (outcome) => `the send was ${outcome}, and not accepted`;
  expect(link.outcomes).toEqual(['open', 'accepted', 'accepted', 'busy', not('released'), not('settled'), 'open']);
  expect(link.giveBack.mock.calls.map(String)).toEqual(['b', 'c']);
});

test('an outcome counts though it is unsettled, and news of progress does not', async () => {
  const link = await start();
  link.send('a');
  await link.allow(1);
  await link.answer(0, 0, received({ section_number: 0, section_offset: 0 }), false);
  expect(link.outcomes).toEqual(['open']);
  await link.answer(0, 0, accepted(), false);
  expect(link.outcomes).toEqual(['accepted']);
});

test.each([
  ['rejected', rejected({ error: { condition: 'too-large' } }), 'too-large'],
  ['accepted', accepted(), expect.stringContaining('not accepted')],
])('a batch that is %s before its last frame fails, and the next still goes', async (_, outcome, failure) => {
  const link = await start();
  link.send('a'.repeat(FRAME_BYTES), 'b');
  await link.allow(2, 1);
  await link.answer(0, 0, outcome);
  await link.allow(2);
  expect(link.outcomes).toEqual([failure, 'open']);
  expect(link.ids()).toEqual([0, 0, 1]);
  expect(link.giveBack).not.toHaveBeenCalled();
});

test('an answer says nothing of a batch that the hub has not seen', async () => {
  const link = await start();
  link.send('a', 'b');
  await link.allow(1);
  await link.answer(0, 1, accepted());
  expect(link.outcomes).toEqual(['accepted', 'open']);
  await link.allow(2);
  await link.answer(1, 1, accepted());
  expect(link.outcomes).toEqual(['accepted', 'accepted']);
});

test("the link's end fails what is sent and what waits, and nothing more is written", async () => {
  const link = await start();
  link.send('a', 'b');
  await link.allow(1);
  link.ended.abort(new Error('detached'));
  await link.allow(2);
  expect(link.outcomes).toEqual(['detached', 'detached']);
  expect(link.ids()).toEqual([0]);
  expect(() => link.send('c')).toThrow('detached');
});
