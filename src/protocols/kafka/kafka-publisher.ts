import type { Connection } from '../../azure/connection.js';
import type { Publisher, PublishRequest, Target } from '../publisher.js';
import type { KafkaSinkOptions } from './kafka-options.js';
import { KafkaRequest, RecordMaker } from './kafka-request.js';
import { KafkaCluster, REQUEST_TIMEOUT_MS } from './wire/cluster.js';
import { type Exchange, exchangeOf, type Versions } from './wire/kafkajs.js';
import { type BatchRecord, compressBatch, writeBatch } from './wire/record-batch.js';
import { BATCH } from './wire/wire.js';

/** A little above this, Event Hubs closes the connection and gives no reason. */
const MAX_REQUEST_BYTES = 1_000_000;
const CLIENT_ID = 'rxhub';
/** What kafkajs writes before a request: its size, API, version, number and client. */
const REQUEST_HEADER_BYTES = 14 + CLIENT_ID.length;
/** A broker stores one connection's requests one after another. */
const LINKS_PER_BROKER = 4;
/** Shorter than our own wait, so that a throttled request is answered, and is known for what it is. */
const BROKER_TIMEOUT_MS = REQUEST_TIMEOUT_MS - 5_000;
const ALL_REPLICAS = -1;

export function createKafkaPublisher(connection: Connection, options: KafkaSinkOptions): Publisher {
  return new KafkaPublisher(new KafkaCluster({ connection, action: 'send', clientId: CLIENT_ID }), options);
}

class KafkaPublisher implements Publisher {
  readonly #cluster: KafkaCluster;
  readonly #isCompressing: boolean;
  readonly #maker = new RecordMaker();
  readonly #preamble: Buffer;
  #partitionIds: readonly string[] = [];

  constructor(cluster: KafkaCluster, { batchCompression }: KafkaSinkOptions) {
    this.#cluster = cluster;
    this.#isCompressing = batchCompression === 'gzip';
    this.#preamble = preambleOf(cluster.hub);
  }

  async open(signal: AbortSignal): Promise<number> {
    const abort = (): void => this.#cluster.close();
    signal.throwIfAborted();
    signal.addEventListener('abort', abort);
    this.#partitionIds = await this.#cluster.partitionIds().finally(() => signal.removeEventListener('abort', abort));
    return MAX_REQUEST_BYTES;
  }

  async partitionIds(): Promise<readonly string[]> {
    return this.#partitionIds;
  }

  begin({ partitionId }: Target, maxBytes: number): PublishRequest {
    return new KafkaRequest({
      maker: this.#maker,
      emptyBytes: REQUEST_HEADER_BYTES + this.#preamble.length + BATCH.records,
      maxBytes,
      produce: (records, bytes, signal) => this.#produce(Number(partitionId), records, bytes, signal),
    });
  }

  async close(): Promise<void> {
    this.#cluster.close();
  }

  async #produce(
    partition: number,
    records: readonly BatchRecord[],
    bytes: number,
    signal: AbortSignal,
  ): Promise<void> {
    const address = await this.#cluster.leaderOf(partition, signal);
    const body = await this.#write(partition, records, bytes);
    const make = (versions: Versions): Exchange<unknown> => {
      const parameters = { acks: ALL_REPLICAS, timeout: BROKER_TIMEOUT_MS, topicData: [] } as const;
      const { request, response } = exchangeOf(versions, 'Produce', parameters);
      return { request: { ...request, encode: async () => ({ buf: body, buffer: body }) }, response };
    };
    const route = { address, channel: `produce-${partition % LINKS_PER_BROKER}` };
    await this.#cluster.exchange(route, 'Produce', make, { signal });
  }

  async #write(partition: number, records: readonly BatchRecord[], recordsBytes: number): Promise<Buffer> {
    const batchAt = this.#preamble.length;
    let body = Buffer.allocUnsafe(batchAt + BATCH.records + recordsBytes);
    body.set(this.#preamble);
    writeBatch(body.subarray(batchAt), records, Date.now());
    if (this.#isCompressing) body = Buffer.concat([this.#preamble, await compressBatch(body.subarray(batchAt))]);
    body.writeInt32BE(partition, batchAt - 8);
    body.writeInt32BE(body.length - batchAt, batchAt - 4);
    return body;
  }
}

/** A produce request, versions 3 to 7, up to its one batch. It ends with room for the partition and the batch's size. */
function preambleOf(hub: string): Buffer {
  const preamble = Buffer.alloc(26 + Buffer.byteLength(hub));
  let at = preamble.writeInt16BE(-1); // No transaction.
  at = preamble.writeInt16BE(ALL_REPLICAS, at);
  at = preamble.writeInt32BE(BROKER_TIMEOUT_MS, at);
  at = preamble.writeInt32BE(1, at); // One topic,
  at = preamble.writeInt16BE(Buffer.byteLength(hub), at);
  preamble.writeInt32BE(1, at + preamble.write(hub, at)); // and one partition of it.
  return preamble;
}
