import { z } from 'zod';
import type { HubClient } from '../../engine/reading/transport.js';
import { closedError, HubConnection } from './connection.js';
import { type AmqpClientOptions, DEFAULT_TIMEOUT_MS, diagnoseRead } from './hub-client.js';
import { PartitionLink } from './link.js';
import { hubClientOver } from './range.js';

const hubReply = z.object({ partition_ids: z.array(z.string()), created_at: z.coerce.date() });
const partitionReply = z.object({
  begin_sequence_number: z.number(),
  last_enqueued_sequence_number: z.number(),
  last_enqueued_offset: z.string(),
  last_enqueued_time_utc: z.coerce.date(),
  is_partition_empty: z.boolean(),
});

/** Reads a hub over one connection, with a link for each partition whose credit follows the byte budget. */
export function createAmqpClient(options: AmqpClientOptions): HubClient {
  let current: HubConnection | undefined;
  let closing: Promise<void> | undefined;

  function connect(): HubConnection {
    if (closing) throw closedError('the client was closed');
    if (current === undefined || current.lost.aborted) {
      current = new HubConnection(options.connection, options.timeoutMs ?? DEFAULT_TIMEOUT_MS);
    }
    return current;
  }

  async function read<T>(reply: z.ZodType<T>, request: { type: string; partition?: string }): Promise<T> {
    try {
      return reply.parse(await connect().read(request));
    } catch (error) {
      throw diagnoseRead(error, options, request.partition);
    }
  }

  return hubClientOver({
    async askHub() {
      const reply = await read(hubReply, { type: 'com.microsoft:eventhub' });
      return { partitionIds: reply.partition_ids, createdOn: reply.created_at };
    },
    async askPartition(partition) {
      const reply = await read(partitionReply, { type: 'com.microsoft:partition', partition });
      return {
        beginningSequenceNumber: reply.begin_sequence_number,
        lastEnqueuedSequenceNumber: reply.last_enqueued_sequence_number,
        lastEnqueuedOffset: reply.last_enqueued_offset,
        lastEnqueuedOnUtc: reply.last_enqueued_time_utc,
        isEmpty: reply.is_partition_empty,
      };
    },
    openReceiver: (partitionId, after, listener) => new PartitionLink(options, connect, partitionId, after, listener),
    close(): Promise<void> {
      closing ??= current?.close() ?? Promise.resolve();
      return closing;
    },
  });
}
