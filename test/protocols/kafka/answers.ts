import { Wire } from '../../../src/protocols/kafka/wire.js';

/** As a broker frames it. */
export function answerOf(number, payload) {
  const head = Buffer.alloc(8);
  head.writeInt32BE(number, head.writeInt32BE(payload.length + 4));
  return Buffer.concat([head, payload]);
}

export const ask = (wire, read) => wire.ask({ apiKey: 1, apiVersion: 2, frame: Buffer.alloc(14), read });

/** What `read` makes of an answer. */
export function answered(payload, read) {
  const wire = new Wire({ write() {} }, '');
  const answer = ask(wire, read);
  wire.receive(answerOf(1, payload));
  return answer;
}
