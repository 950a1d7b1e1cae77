import type { Connection } from '../../azure/connection.js';
import { diagnose, type HubContext } from '../../azure/diagnosis/hub.js';
import type { RxhubError } from '../../support/errors.js';

export const DEFAULT_TIMEOUT_MS: number = 20_000;

export interface AmqpClientOptions {
  readonly connection: Connection;
  readonly consumerGroup: string;
  /** Sends epoch 0, which detaches whoever else reads the partition in this group. */
  readonly exclusive: boolean;
  /** The name by which the service's errors tell other readers of this one. */
  readonly identifier: string;
  /** The most events in one received batch. */
  readonly maxReceiveEvents?: number | undefined;
  /** How long a received batch may wait to fill. By default none does. */
  readonly receiveWaitMs?: number | undefined;
  /** For each call and each attach. */
  readonly timeoutMs?: number | undefined;
}

export function diagnoseRead(
  error: unknown,
  { connection, consumerGroup, exclusive }: AmqpClientOptions,
  partitionId?: string,
  action: HubContext['action'] = 'receive',
): RxhubError {
  return diagnose(error, { connection, action, consumerGroup, partitionId, epoch: exclusive ? 0 : undefined });
}
