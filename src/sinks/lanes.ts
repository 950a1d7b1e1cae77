import type { Sink } from '../core/sink.js';

export function laneIn(sink: Pick<Sink, 'laneOf'>, key: string | undefined): string | undefined {
  return sink.laneOf ? sink.laneOf(key) : key;
}

/** Each lane's records, in the order given. */
export function byLane<R extends { readonly key: string | undefined }>(
  sink: Pick<Sink, 'laneOf'>,
  records: readonly R[],
): Map<string | undefined, R[]> {
  const lanes = new Map<string | undefined, R[]>();
  for (const record of records) {
    const lane = laneIn(sink, record.key);
    const others = lanes.get(lane);
    if (others) others.push(record);
    else lanes.set(lane, [record]);
  }
  return lanes;
}
