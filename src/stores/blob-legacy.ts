import type { Checkpoint, OperationOptions } from '@azure/event-hubs';
import { z } from 'zod';
import { RxhubError } from '../support/errors.js';
import type { Container } from './blob-container.js';
import type { GroupRecord } from './blob-folders.js';
import type { GroupName } from './group-name.js';

type StoredPosition = Omit<Checkpoint, keyof GroupName>;

const MAX_LEASE_BYTES = 4096;
const leaseSchema = z.object({ Offset: z.string().nullish(), SequenceNumber: z.number().default(Number.NaN) });

/** The older processor host, and Azure Functions on it, kept a JSON lease at `<host>/<hub>/<group>/<partition>`. */
export async function readLegacyCheckpoints(
  container: Container,
  blobs: readonly GroupRecord[],
  options: OperationOptions,
): Promise<StoredPosition[]> {
  const leases = blobs.filter(({ name, byteLength }) => /^\d+$/.test(name) && byteLength > 0);
  const readings = leases.map(async ({ folder, name }): Promise<StoredPosition[]> => {
    const lease = parse(folder + name, await container.read(folder + name, MAX_LEASE_BYTES, options));
    // A lease that has never been checkpointed has no offset, and a sequence number of 0 that means nothing.
    return lease.Offset ? [{ partitionId: name, offset: lease.Offset, sequenceNumber: lease.SequenceNumber }] : [];
  });
  return (await Promise.all(readings)).flat();
}

function parse(path: string, bytes: Buffer): z.output<typeof leaseSchema> {
  try {
    return leaseSchema.parse(JSON.parse(new TextDecoder().decode(bytes)));
  } catch {
    throw new RxhubError('checkpoint-damaged', `The blob ${path} is not a usable processor-host checkpoint.`, {
      setting: 'container',
      cure: 'Restore or mend it, or delete it to begin that partition from startPosition.',
    });
  }
}
