const [SASL_INIT, BEGIN, ATTACH, TRANSFER] = [0x41, 0x11, 0x12, 0x14];
const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;

/** The frames written through a tap since the last call, as text, equal byte for byte except for random names. */
export function takeFrames(tap) {
  const bytes = Buffer.concat(tap.written.splice(0));
  const frames = [];
  for (let at = 0; at < bytes.length; ) {
    const size = bytes.toString('latin1', at, at + 4) === 'AMQP' ? 8 : bytes.readUInt32BE(at);
    const frame = bytes.subarray(at, at + size);
    if ([SASL_INIT, BEGIN, ATTACH, TRANSFER].includes(frame[10])) frames.push(frame.toString('latin1'));
    at += size;
  }
  return frames.map((frame) => frame.replace(UUID, 'UUID'));
}
