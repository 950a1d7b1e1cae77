import Record from 'kafkajs/src/protocol/recordBatch/record/v0/index.js';
import { RecordBatch } from 'kafkajs/src/protocol/recordBatch/v0/index.js';
import { expect, test } from 'vitest';
import { KafkaReceiver } from '../../../src/protocols/kafka/fetcher.js';

test.each([
  ['hands over its first fetch once it is opened', false, ['opened', 'a']],
  ['hands over nothing if its listener closes it on hearing that it is opened', true, ['opened']],
])('a receiver %s', async (_name, closes, expected) => {
  const { buffer } = await RecordBatch({ records: [Record({ value: 'a' })] });
  const heard = [];
  const listener = {
    opened() {
      heard.push('opened');
      if (closes) void receiver.close();
    },
    events: (events) => heard.push(...events.map(({ value }) => value.text())),
    failed: (error) => heard.push(error),
  };
  const receiver = new KafkaReceiver({ hub: 'logs', partitionId: '0' }, listener, 100, () => {});
  receiver.seek(0);
  receiver.request(10_000);
  receiver.beginFetch();
  receiver.fetched([{ bytes: buffer }]);
  expect(heard).toEqual(expected);
});
