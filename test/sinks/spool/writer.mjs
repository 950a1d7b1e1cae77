// Stores numbered records, a batch at a time, behind a sink that is down. Prints the number of each that is confirmed,
// and ends at the first refusal, with its code.
import '../../helpers/loopback-only.mjs';
import { writeSync } from 'node:fs';
import { storeAndForward } from '../../../dist/sinks/spool/store-and-forward.js';

const [path, first] = process.argv.slice(2);
const down = { send: () => Promise.reject(Object.assign(new Error('down'), { retryable: true })) };
const logger = { debug() {}, info() {}, warn() {}, error() {} };
const sink = storeAndForward(down, { path, logger });
const signal = new AbortController().signal;
await sink.open({ signal });

try {
  for (let n = Number(first); ; n += 10) {
    const records = Array.from({ length: 10 }, (_, offset) => ({
      value: { n: n + offset, padding: Buffer.alloc(1000) },
      origin: { offset: '0', enqueuedTime: new Date(0), properties: {}, systemProperties: {}, id: '' },
      ack: () => writeSync(1, `${n + offset}\n`),
    }));
    await sink.send({ records }, { signal });
  }
} catch (error) {
  console.error(error.code, error.retryable);
  await sink.close();
}
