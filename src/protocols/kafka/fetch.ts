import type { KafkaCluster } from './wire/cluster.js';
import { type Exchange, errorOfCode, exchangeOf, type FetchPosition, type Versions } from './wire/kafkajs.js';
import { WireReader } from './wire/wire.js';

export interface Fetched {
  readonly partition: number;
  readonly errorCode: number;
  /** Record batches as the broker stores them. The last may be cut short. */
  readonly batches: Buffer;
}

export interface FetchAnswer {
  /** kafkajs holds the next request back for this long. */
  readonly clientSideThrottleTime: number;
  readonly partitions: readonly Fetched[];
}

export interface FetchRequest {
  readonly partitions: readonly FetchPosition[];
  readonly waitMs: number;
  readonly maxBytes: number;
}

const NO_BATCHES = Buffer.alloc(0);
const ABORTED_TRANSACTION_BYTES = 16;

/** kafkajs would decode and inflate every record at once, and fail all partitions for the fault of one. */
export function fetchExchange(
  { hub }: KafkaCluster,
  { partitions, waitMs, maxBytes }: FetchRequest,
): (versions: Versions) => Exchange<FetchAnswer> {
  return (versions) => {
    const topics = [{ topic: hub, partitions }];
    const parameters = { isolationLevel: 0, maxWaitTime: waitMs, minBytes: 1, maxBytes, topics } as const;
    const { request } = exchangeOf(versions, 'Fetch', parameters);
    const decode = (payload: Buffer): FetchAnswer => readAnswer(new WireReader(payload), request.apiVersion);
    return { request, response: { decode, parse: (answer) => answer } };
  };
}

/** Versions 4 to 11. */
function readAnswer(reader: WireReader, version: number): FetchAnswer {
  const throttleMs = reader.int32();
  if (version >= 7) {
    const errorCode = reader.int16();
    if (errorCode !== 0) throw errorOfCode(errorCode);
    reader.skip(4); // The fetch session.
  }
  const partitions: Fetched[] = [];
  for (let topics = reader.int32(); topics > 0; topics--) {
    reader.skip(reader.int16()); // The topic's name.
    for (let count = reader.int32(); count > 0; count--) partitions.push(readPartition(reader, version));
  }
  // Before version 8 the broker has done the waiting.
  return { clientSideThrottleTime: version >= 8 ? throttleMs : 0, partitions };
}

function readPartition(reader: WireReader, version: number): Fetched {
  const partition = reader.int32();
  const errorCode = reader.int16();
  reader.skip(version >= 5 ? 24 : 16); // The high watermark, the last stable offset, the first offset.
  reader.skip(reader.int32() * ABORTED_TRANSACTION_BYTES);
  if (version >= 11) reader.skip(4); // The preferred replica.
  return { partition, errorCode, batches: reader.bytes(reader.int32()) ?? NO_BATCHES };
}
