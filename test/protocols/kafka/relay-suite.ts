import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pipe } from 'rxjs';
import { describe, expect, test } from 'vitest';
import {
  batchWindow,
  fromEventHubs,
  routeTo,
  sendBatches,
  splitRecords,
  storeAndForward,
  toEventHubs,
} from '../../../src/index.js';
import { collect, recordingLogger } from '../../helpers/pipeline.js';
import { rxhub, temporaryFolder } from '../../helpers/process.js';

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

    const failingOnce = (sink) => {
      let hasFailed = false;
      const send = async (batch, context) => {
        if (hasFailed) return sink.send(batch, context);
        hasFailed = true;
        throw Object.assign(new Error('down'), { retryable: true });
      };
      return { ...sink, send };
    };
    const queued = (sink) => storeAndForward(failingOnce(sink), { path: temporaryFolder(), logger: recordingLogger() });

    test.each([
      ['as it is', (hub) => sendBatches(toEventHubs(hub))],
      ['through splitRecords', (hub) => pipe(splitRecords(), batchWindow(), sendBatches(toEventHubs(hub)))],
      ['whatever the encoding', (hub) => sendBatches(toEventHubs({ ...hub, encoding: 'text', compression: 'gzip' }))],
      ['through routeTo', (hub) => sendBatches(routeTo([{ sink: toEventHubs(hub) }]))],
      ['through the disk queue', (hub) => sendBatches(queued(toEventHubs(hub)))],
    ])('keeps a null body null, with its key, %s', async (_name, send) => {
      const [input, output] = [await kafka.createHub(1), await kafka.createHub(1)];
      await input.produce([
        { key: 'gone', value: null },
        { key: 'empty', value: '', headers: { a: 'b' } },
      ]);
      const source = fromEventHubs({ ...input.options, stopWhenCaughtUp: true, logger: recordingLogger() });
      await collect(source.pipe(send(output.sinkOptions)));
      const isNull = Object.fromEntries((await output.read()).map(({ key, body }) => [key, body === null]));
      expect(isNull).toEqual({ gone: true, empty: false });
    });

    test("keeps a null body null through a config's default steps", async () => {
      const [input, output] = [await kafka.createHub(1), await kafka.createHub(1)];
      await input.produce([{ key: 'gone', value: null }]);
      const cwd = temporaryFolder();
      writeFileSync(join(cwd, 'ca.pem'), input.options.tls.ca);
      const hub = ({ sinkOptions }) => ({ type: 'eventHubs', ...sinkOptions, tls: { ca: 'ca.pem' } });
      const config = {
        version: 1,
        sources: { in: { ...hub(input), consumerGroup: input.groupId } },
        sinks: { out: hub(output) },
      };
      writeFileSync(join(cwd, 'relay.yaml'), JSON.stringify(config));
      expect(await rxhub(['run', 'relay.yaml', '--until-caught-up'], { cwd })).toMatchObject({ code: 0 });
      expect(await output.read()).toMatchObject([{ key: 'gone', body: null }]);
    });
  });
}
