import { describe, expect, test } from 'vitest';
import { fromEventHubs, sendBatches, toEventHubs } from '../../../src/index.js';
import { collect, recordingLogger } from '../../helpers/pipeline.js';

export function relaySuite(kafka) {
  describe('a relay', () => {
    test('keeps the bytes of every key and header', async () => {
      const [input, output] = [await kafka.createHub(1), await kafka.createHub(1)];
      const hex = (text) => Buffer.from(text, 'hex');
      const headers = {
        text: Buffer.from('plain'),
        int: hex('7100000003'),
        long: hex('8108dda27ea1cfcc01'),
        encodedText: hex('a10161'),
        raw: hex('ff00'),
        'content-encoding': Buffer.from('identity'),
      };
      const messages = [hex('00ff'), Buffer.from('k'.repeat(200))].map((key) => ({
        key,
        value: Buffer.from('x'),
        headers,
      }));
      await input.produce(messages);
      const source = fromEventHubs({ ...input.options, stopWhenCaughtUp: true, logger: recordingLogger() });
      await collect(source.pipe(sendBatches(toEventHubs(output.sinkOptions))));
      expect((await output.read()).map(({ message }) => message)).toMatchObject(messages);
    });
  });
}
